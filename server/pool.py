"""Lending each request a session that no earlier request has left a mark on."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from aqua.session import Session


class Pool:
    def __init__(self, root: Session) -> None:
        self._root = root
        self._idle: deque[Session] = deque()

    @contextmanager
    def session(self) -> Iterator[Session]:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._root.clone()
        try:
            yield session
        finally:
            if session.is_pristine:
                self._idle.append(session)
            else:
                session.close()  # which rolls back, and drops temporary tables and settings

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._root.close()

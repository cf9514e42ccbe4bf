"""Small queries on the catalog's lists, whose results a plan keeps."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache
from sqlglot import exp

from aqua.answer import Row
from aqua.errors import DataError
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Text
from aqua.warehouse.base import Warehouse

_Result = TypeVar("_Result")


class Lookup(Generic[_Result]):
    """`unknown` is the result if an expression fails on a value that the query never gives it."""

    def __init__(
        self,
        known: Knowledge,
        query: exp.Query,
        read: Callable[[list[Row]], _Result],
        unknown: _Result,
        *,
        is_kept: bool = True,
    ) -> None:
        self._text = Text(known.warehouse.sql(query))
        self._read, self._unknown = read, unknown
        self._repeatable = known.is_repeatable and is_kept
        self._results: LRUCache[Hashable, _Result] = LRUCache(256)
        self._lock = threading.Lock()

    def __call__(self, warehouse: Warehouse, constants: Constants) -> _Result:
        key = constants.identity(self._text.constants)
        with self._lock:
            if self._repeatable and key in self._results:
                return self._results[key]
        try:
            result = self._read(warehouse.fetch(*self._text.render(constants)))
        except DataError:
            result = self._unknown
        if self._repeatable:
            with self._lock:
                self._results[key] = result
        return result

"""A session behind an Aqua server. The server keeps nothing, so the settings travel each time."""

from typing import Any

import httpx

from aqua import wire
from aqua.answer import Answer, Parameters
from aqua.errors import BY_NAME, DatabaseError, NotSupportedError, OperationalError
from aqua.settings import Settings

_CONNECT_SECONDS = 10


class RemoteSession:
    in_transaction = False  # none outlasts a request

    def __init__(self, address: str, token: str | None) -> None:
        self.settings = Settings()
        self._address = address
        try:
            self._client = httpx.Client(
                base_url=address,
                headers={b"Authorization": f"Bearer {token}".encode()} if token else None,
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            )
        except httpx.InvalidURL as error:
            raise OperationalError(f"{address} is not a server's address: {error}") from None
        # An empty statement finds out whether the server is there, and takes the token.
        self.execute("")

    def execute(self, sql: str, parameters: Parameters = None) -> Answer:
        body = self._post(
            {"sql": sql, **wire.parameters_to_json(parameters), **vars(self.settings)}
        )
        self.settings = Settings(**body["settings"])
        return wire.answer_from_json(body)

    def append(self, table: str, data: Any, *, by_name: bool) -> Answer:
        raise NotSupportedError("a server takes no data frames; use INSERT, or COPY from a file")

    def close(self) -> None:
        self._client.close()

    def _post(self, request: dict[str, Any]) -> Any:
        try:
            response = self._client.post("v1/query", json=request)
        except httpx.HTTPError as error:
            raise OperationalError(f"cannot reach {self._address}: {error}") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        match body:
            case {"columns": _, "settings": _}:
                return body
            case {"error": {"code": str(code), "message": str(message)}}:
                raise BY_NAME.get(code, DatabaseError)(message)
        raise OperationalError(
            f"{self._address} did not answer as an Aqua server (HTTP {response.status_code})"
        )

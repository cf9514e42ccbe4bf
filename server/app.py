"""The HTTP interface: one request is one call on a session."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from aqua import errors, wire
from aqua.settings import Settings
from server import guards
from server.pool import Pool

_STATUS: dict[type[errors.Error], int] = {
    errors.ReadOnlyError: 403,
    errors.InternalError: 500,
    errors.OperationalError: 503,
    errors.DisconnectedError: 503,
}


class QueryRequest(BaseModel, extra="allow"):
    """Any other field is a setting."""

    sql: str
    params: list[Any] | dict[str, Any] | None = None
    param_encodings: list[Any] | None = None


def create_app(pool: Pool, token: str | None) -> FastAPI:
    app = FastAPI(title="Aqua", openapi_url=None)

    @app.get("/health")
    async def health() -> JSONResponse:
        return JSONResponse({"status": "ok"})

    @app.post("/v1/query")
    async def query(request: Request) -> JSONResponse:
        guards.admit(request, token)
        return await run_in_threadpool(_answer, pool, await guards.read_body(request))

    @app.exception_handler(errors.Error)
    async def failed(_: Request, error: errors.Error) -> JSONResponse:
        return _error(_STATUS.get(type(error), 400), type(error), str(error))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return _error(error.status_code, errors.OperationalError, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> JSONResponse:
        return _error(500, errors.InternalError, "the server failed; its log has the cause")

    return app


def _answer(pool: Pool, body: bytearray) -> JSONResponse:
    try:
        request = QueryRequest.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = problem["loc"][0] if problem["loc"] else "the request"
        raise errors.ProgrammingError(f"{place}: {problem['msg']}") from None
    settings = Settings().changed(**request.model_extra or {})
    parameters = wire.parameters_from_json(request.params, request.param_encodings)
    with pool.session() as session:
        session.settings = settings
        answer = session.execute(request.sql, parameters)
        if session.in_transaction:
            raise errors.NotSupportedError(
                "a transaction cannot span requests, so this one was rolled back; "
                "send BEGIN and COMMIT together"
            )
        return JSONResponse(wire.answer_to_json(answer) | {"settings": vars(session.settings)})


def _error(
    status: int, kind: type[errors.Error], message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": {"code": kind.__name__, "message": message}}, status, headers)

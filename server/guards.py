"""What a request must pass before its body is read."""

import hmac
from ipaddress import ip_address

from fastapi import Request
from starlette.exceptions import HTTPException

MOST_BODY_BYTES = 16 * 2**20


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def admit(request: Request, token: str | None) -> None:
    if token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            given.encode("latin-1"), token.encode()
        ):
            message = "the token is missing or wrong; send it as Authorization: Bearer"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    # With no token, these two keep out a web page that the user happens to have open: it could
    # post a form here, or have its own name resolve to this machine.
    elif not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "without a token, this server must be addressed as localhost")
    elif request.headers.get("origin", own := str(request.base_url).rstrip("/")) != own:
        raise HTTPException(403, "without a token, this server takes no requests from other sites")


async def read_body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            raise HTTPException(413, f"a request may have {MOST_BODY_BYTES // 2**20} MiB at most")
    return body

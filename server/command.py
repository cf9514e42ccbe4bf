"""aqua serve"""

import signal
import socket
import sys
from contextlib import closing

import click

from aqua.cli.options import database, progress, token
from aqua.errors import OperationalError, ProgrammingError


@click.command()
@database
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Beyond loopback, needs a token."
)
@click.option(
    "--port",
    default=8000,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="0 takes any free port.",
)
@token
@click.option(
    "--allow-writes", is_flag=True, help="Let clients run any statement, and reach files."
)
def serve(db: str, host: str, port: int, token: str | None, allow_writes: bool) -> None:
    """Answer queries on DB over HTTP."""
    import uvicorn

    from aqua.session import Session
    from aqua.warehouse import spoken
    from aqua.warehouse.model import Access
    from server.app import create_app
    from server.guards import is_loopback
    from server.pool import Pool

    if not token and not is_loopback(host):
        raise ProgrammingError(f"to listen on {host}, give a token with --token or AQUA_TOKEN")
    # After its own shutdown uvicorn passes the signal on, which would leave the warehouse unclosed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    access = Access.WRITE if allow_writes else Access.CONFINED
    with _listen(host, port) as listener, closing(Pool(Session.open(db, access, progress))) as pool:
        shown = f"[{host}]" if ":" in host else host
        mode = "" if allow_writes else ", read-only,"
        progress(f"Serving {spoken(db)}{mode} at http://{shown}:{listener.getsockname()[1]}")
        config = uvicorn.Config(create_app(pool, token), log_level="warning")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OperationalError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Accepted connections inherit this. Without it, a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

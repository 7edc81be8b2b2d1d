"""Listening, on loopback only."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from ..errors import InputError
from .routes import build_app
from .workspace import Workspace

HOST = "127.0.0.1"
USUAL_PORT = 8642  # The same each time if it is free, so that an open tab survives a restart.
EXIT_SECONDS = 5  # For the requests in hand.


def _bind(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, USUAL_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}); choose another") from error


class Server:
    """Listens from the start, so that a browser can be sent to `url` before `run`."""

    def __init__(self, space: Workspace, port: int | None = None) -> None:
        self._socket = _bind(port)
        # asyncio sets this only on sockets of its own. Without it, each reply waits 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}/"
        config = uvicorn.Config(
            build_app(space), ws="none", log_level="warning", timeout_graceful_shutdown=EXIT_SECONDS
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        self._server.run([self._socket])

    @contextmanager
    def in_background(self) -> Iterator[str]:
        thread = threading.Thread(target=self.run)
        thread.start()
        try:
            yield self.url
        finally:
            self._server.should_exit = True
            thread.join()

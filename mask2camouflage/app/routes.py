"""The app's addresses. None takes a path: pictures and tables are named by id or from a list."""

import json
import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ..errors import InputError, check_choice
from ..survey.entries import Entry
from ..survey.store import Store
from ..survey.tables import COLUMNS, Tables
from .detail import full_jpeg
from .fields import Fields
from .guard import Guard
from .workspace import Reply, Workspace

STATIC = Path(__file__).with_name("static")
LARGEST_REQUEST = 20 * 10**6  # Bytes, but for uploads. A ragged mask of a large photo takes one MB.
# The page puts the result's id in a picture's address, so the same address is the same picture.
_KEEP = {"Cache-Control": "private, max-age=3600"}

# Windows's registry often has other types for these, and browsers then refuse them.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")
mimetypes.add_type("image/svg+xml", ".svg")


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, as a file's name need not be valid Unicode."""
    return Response(json.dumps(content, separators=(",", ":")), status, None, "application/json")


def _size(request: Request) -> int:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "the request must state its length")
    return int(request.headers.get("content-length", 0))


def _action(method: Callable[[Fields], Reply]) -> Route:
    async def endpoint(request: Request) -> Response:
        if _size(request) > LARGEST_REQUEST:
            raise HTTPException(413, "the request is too large")
        fields = Fields(await request.body())
        return await run_in_threadpool(lambda: _json(method(fields)))

    return Route(f"/api/{method.__name__}", endpoint, methods=["POST"])


def _picture(store: Store, kind: str, read: Callable[[Entry, int], bytes | None]) -> Route:
    def endpoint(request: Request) -> Response:
        content = read(store.entry(request.path_params["id"]), request.path_params["frame"])
        if not content:
            raise HTTPException(404, "there is no such picture")
        return Response(content, headers=_KEEP, media_type="image/jpeg")

    return Route(f"/pictures/{{id}}/{{frame:int}}/{kind}.jpg", endpoint)


def _error(status: int) -> Callable[[Request, Exception], Response]:
    def handler(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return _json({"error": error.detail}, error.status_code)
        return _json({"error": str(error) or type(error).__name__}, status)

    return handler


def build_app(space: Workspace) -> Starlette:
    store = space.store

    async def upload(request: Request) -> Response:
        drop, name = space.drop(request.path_params["drop"]), request.query_params.get("name", "")
        await drop.receive(name, _size(request), request.stream())
        return _json({})

    def table(request: Request) -> Response:
        """Written now, so that it holds the decision of a moment ago."""
        check_choice("the table", name := request.path_params["name"], COLUMNS)
        store.refresh()
        with TemporaryDirectory() as folder:
            Tables(store).write(name, file := Path(folder, "table.csv"))
            return Response(file.read_bytes(), media_type="text/csv")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        space.upkeep.start()
        yield
        await run_in_threadpool(space.close)

    actions = (
        *(space.setup, space.state, space.photo),
        *(space.decide, space.outline, space.undo, space.set_threshold),
        *(space.locate, space.export, space.load_model),
        *(space.begin_drop, space.discard_drop, space.predict_drop),
        *(space.predict_again, space.resume, space.stop),
    )
    routes = [
        *map(_action, actions),
        _picture(store, "preview", store.preview),
        _picture(store, "full", lambda entry, frame: full_jpeg(store, entry, frame)),
        Route("/uploads/{drop}", upload, methods=["PUT"]),
        Route("/tables/{name}.csv", table),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]
    handlers: dict[Any, Any] = {
        **dict.fromkeys([InputError, HTTPException, ClientDisconnect], _error(400)),
        **dict.fromkeys([OSError, Exception], _error(500)),
    }
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard)],
        exception_handlers=handlers,
        lifespan=lifespan,
    )

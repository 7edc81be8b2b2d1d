"""Keeping other sites out. Any page in the user's browser can send requests to loopback."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, as an SSH tunnel may change it. A site that points its own name here fails this.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _is_from_our_page(headers: Headers) -> bool:
    host = headers.get("host", "")
    return (
        bool(_LOOPBACK.fullmatch(host))
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    )


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        app = self.app
        if scope["type"] == "http" and not _is_from_our_page(Headers(scope=scope)):
            advice = "Refused. Paste the address that the terminal shows into the address bar."
            app = PlainTextResponse(advice, 403)
        await app(scope, receive, send_with_headers)

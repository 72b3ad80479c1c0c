"""The web server of `runlake serve`. It only reads, and only by the queries of `warehouse/query/page.py`."""

import secrets
from collections.abc import Callable

import duckdb
import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from runlake.cli.page import render
from runlake.cli.page.loader import BackgroundLoader
from runlake.errors import RunlakeError, UsageError, WarehouseError
from runlake.warehouse.query.newest import LatestConnection
from runlake.warehouse.query.page import PageQuery, answer

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(
    newest: LatestConnection, loader: BackgroundLoader, host: str, token: str | None, prefix: str = ""
) -> Starlette:
    """Build the web app that serves the page and its read-only API.

    `host` is the server's address as written in a URL. With a `token`, every request must present it. `prefix` is the
    page's path behind a proxy, and applies only with a token.
    """

    def home(request: Request) -> Response:
        return HTMLResponse(render.render_page(), headers=_HEADERS)

    def version(request: Request) -> Response:
        news = {"version": "", "loading": loader.is_first, "problem": loader.problem}
        try:
            news |= {"version": newest.refresh(), "loads": newest.last_loads()}
        except WarehouseError:
            # The first load may not have made the warehouse yet.
            if not news["loading"]:
                raise
        return _json(news)

    def ask(request: Request) -> Response:
        question = msgspec.json.decode(request.query_params.get("q", "{}"), type=PageQuery)
        with newest.cursor() as cursor:
            return _json(answer(cursor, request.path_params["name"], question, render.VOCABULARY))

    # Guard against DNS rebinding: such a request has the other site's name in `Host`, and no token.
    hosts = [host, "localhost", "127.0.0.1", "[::1]"]
    return Starlette(
        routes=[Route("/", home), Route("/api/version", version), Route("/api/{name}", ask)],
        middleware=[Middleware(_RequireToken, token, prefix) if token else Middleware(TrustedHostMiddleware, hosts)],
        exception_handlers={
            **dict.fromkeys((UsageError, msgspec.DecodeError), _refusal(400)),
            **dict.fromkeys((RunlakeError, duckdb.Error, OSError), _refusal(503)),
        },
    )


class _RequireToken:
    """Middleware that refuses requests without the token. A token in the URL moves to a cookie, so links omit it."""

    def __init__(self, app: ASGIApp, token: str, prefix: str) -> None:
        self._app, self._token, self._prefix = app, token, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The routes match with or without `root_path`, so the proxy may keep the prefix or strip it.
        scope["root_path"] = self._prefix
        await self._handler(Request(scope))(scope, receive, send)

    def _handler(self, request: Request) -> ASGIApp:
        # Browsers share a host's cookies among its ports.
        cookie = f"runlake-{request.scope['server'][1]}"
        given = request.query_params.get("token", request.cookies.get(cookie, ""))
        if not secrets.compare_digest(given.encode(), self._token.encode()):
            return PlainTextResponse("Open the address that `runlake serve` printed, with its token.", 401, _HEADERS)
        if "token" not in request.query_params and request.scope["path"] != self._prefix:
            return self._app
        response = RedirectResponse(f"{self._prefix or '.'}/", 303, _HEADERS)
        # A cookie that names no path is limited to the folder of the URL that the browser opened.
        response.set_cookie(cookie, self._token, path=self._prefix or None, httponly=True, samesite="lax")
        return response


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=_HEADERS, media_type="application/json")


def _refusal(status: int) -> Callable[[Request, Exception], Response]:
    return lambda request, error: PlainTextResponse(str(error), status, _HEADERS)

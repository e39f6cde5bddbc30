"""The local HTTP server for the viewer and the review page."""

import asyncio
import mimetypes
import secrets
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers.function import FunctionHandler
from bokeh.document import Document
from bokeh.resources import Resources
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import OutputTransform, RequestHandler

from .._base.files import describe_os_error
from ..errors import OptionError
from .review.review import Review
from .review.review_routes import build_routes
from .viewer.page import Page, PageConfig

LOOPBACK_ADDRESS = "127.0.0.1"
# A disconnected page, as on a sleeping laptop, can reconnect to its unsaved edits for this long.
_SESSION_TOKEN_LIFETIME_S = 7 * 24 * 3600
# A session with no unsaved edits is destroyed this long after its page closes.
_UNUSED_SESSION_LIFETIME_MS = 4000
# BokehJS needs inline scripts and eval. Requests to any other host are blocked.
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval';"
    " frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _ForbiddenHandler(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish("Open the address that vocalrs printed.")


class _SecurityHeaderTransform(OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.update(_SECURITY_HEADERS)
        return status_code, headers, chunk


class _AuthenticatedApplication(BokehTornado):
    """Answers 403 unless a request has an allowed Host and Origin, and the secret URL prefix.

    Bokeh itself checks only a websocket's Origin. The prefix excludes the computer's other users.
    """

    def __init__(self, application: Application, port: int, routes: Sequence[Any]) -> None:
        self.allowed_hosts = [f"{name}:{port}" for name in (LOOPBACK_ADDRESS, "localhost")]
        self.secret_prefix = f"/{secrets.token_urlsafe(16)}"
        super().__init__(
            application,
            prefix=self.secret_prefix,
            extra_patterns=list(routes),
            extra_websocket_origins=self.allowed_hosts,
            session_token_expiration=_SESSION_TOKEN_LIFETIME_S,
            unused_session_lifetime_milliseconds=_UNUSED_SESSION_LIFETIME_MS,
            check_unused_sessions_milliseconds=_UNUSED_SESSION_LIFETIME_MS // 2,
        )
        self.add_transform(_SecurityHeaderTransform)

    def resources(self, absolute_url: Any = None) -> Resources:
        """Serve the installed copy of BokehJS, even if Bokeh is configured to use a CDN."""
        components: Any = ["bokeh", "bokeh-widgets", "bokeh-tables"]
        return Resources(
            mode="server",
            root_url=f"{self.secret_prefix}/",
            components=components,
            log_level="warn",
        )

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        host = request.headers.get("Host")
        if (
            host in self.allowed_hosts
            and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and secrets.compare_digest(
                request.path[: len(self.secret_prefix)].encode(), self.secret_prefix.encode()
            )
        ):
            return super().find_handler(request, **options)
        return self.get_handler_delegate(request, _ForbiddenHandler)

    def log_request(self, handler: RequestHandler) -> None:
        """Disable the access log, so that the terminal shows only the URL and errors."""


def run_server(
    config: PageConfig,
    review: Review | None = None,
    *,
    port: int = 0,
    on_ready: Callable[[str], object],
) -> None:
    """Serve the viewer, and the page of any `review`, until Ctrl-C.

    `on_ready` receives the page's URL. `port=0` selects a free port.
    """
    template: Any = files(__package__).joinpath("page.html").read_text(encoding="utf-8")

    # Some Windows registries map .js to text/plain, which browsers refuse to execute.
    for suffix, media_type in ((".js", "text/javascript"), (".css", "text/css")):
        mimetypes.add_type(media_type, suffix)

    def build_document(document: Document) -> None:
        document.title, document.template = "vocalrs", template
        Page(document, config)

    try:
        sockets = bind_sockets(port, LOOPBACK_ADDRESS)
    except OSError as error:
        raise OptionError(
            f"cannot use port {port}: {describe_os_error(error)}; choose another"
        ) from error
    port = sockets[0].getsockname()[1]
    asyncio.set_event_loop(asyncio.new_event_loop())
    review_routes = build_routes(review, config.root_directory) if review else ()
    application = _AuthenticatedApplication(
        Application(FunctionHandler(build_document)), port, review_routes
    )
    http_server = HTTPServer(application)
    http_server.add_sockets(sockets)
    BaseServer(IOLoop.current(), application, http_server).start()
    page_name = "review" if review else ""
    on_ready(f"http://{LOOPBACK_ADDRESS}:{port}{application.secret_prefix}/{page_name}")
    IOLoop.current().start()

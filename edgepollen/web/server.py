"""Serve the dashboard from a background thread."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flask import Flask, Response, g
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from edgepollen.config import WebSettings
from edgepollen.errors import EdgepollenError, SettingError
from edgepollen.storage.database import Database

from . import pages, review
from .guard import guard, is_loopback

_MOST_REQUEST_BYTES = 200_000
log = logging.getLogger(__name__)


def create_app(folder: Path, password: str | None = None) -> Flask:
    """The dashboard of a station's state folder, or of one that `analyze --out` wrote."""
    app = Flask(__name__)
    guard(app, password)
    app.register_blueprint(pages.pages)
    app.register_blueprint(review.review)

    @app.before_request
    def open_database() -> None:
        g.database = Database(folder, create=False)

    @app.teardown_request
    def close_database(_error: object) -> None:
        if database := g.pop("database", None):
            database.__exit__()

    @app.errorhandler(EdgepollenError)
    @app.errorhandler(HTTPException)
    def explain(error: Any) -> Response:
        return Response(
            getattr(error, "description", str(error)),
            getattr(error, "code", 400),
            mimetype="text/plain",
        )

    return app


@contextlib.contextmanager
def serving(folder: Path, settings: WebSettings, *, optional: bool = False) -> Iterator[str | None]:
    """Yields the address. If `optional`, a port that is taken is only logged."""
    if not is_loopback(settings.host) and not settings.password:
        raise SettingError(
            f"the dashboard listens on {settings.host} only with a password; set web.password, or"
            " EDGEPOLLEN_WEB_PASSWORD for `serve`"
        )
    logging.getLogger("waitress").setLevel(logging.ERROR)
    host = "127.0.0.1" if settings.host == "localhost" else settings.host
    try:
        server: Any = create_server(
            create_app(folder, settings.password),
            host=host,
            port=settings.port,
            threads=3,
            max_request_body_size=_MOST_REQUEST_BYTES,
        )
    except (OSError, ValueError) as error:
        message = (
            f"the dashboard cannot listen on {host}:{settings.port} ({error}); choose another port"
        )
        if not optional:
            raise SettingError(message) from None
        log.error("%s", message)
        server = None
    if server is None:
        yield None
        return
    port = getattr(server, "effective_port", settings.port)
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    threading.Thread(target=server.run, daemon=True).start()
    log.info("Dashboard: %s", address)
    try:
        yield address
    finally:
        server.trigger.pull_trigger(server.close)

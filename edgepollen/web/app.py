"""The dashboard's parts, put together."""

from pathlib import Path
from typing import Any

from flask import Flask, Response, g
from werkzeug.exceptions import HTTPException

from edgepollen.errors import EdgepollenError
from edgepollen.storage.store import Store

from . import corrections, invalid, pages, review, samples, viewer
from .files import FileWriter
from .guard import guard


def create_app(folder: Path, password: str | None = None) -> Flask:
    """The dashboard of a station's state folder, or of one that `analyze --out` wrote."""
    app = Flask(__name__)
    guard(app, password)
    app.register_blueprint(pages.pages)
    app.register_blueprint(invalid.invalid)
    app.register_blueprint(review.review)
    app.register_blueprint(corrections.corrections)
    app.register_blueprint(samples.samples)
    app.register_blueprint(viewer.viewer)
    FileWriter(app, folder)

    @app.before_request
    def open_store() -> None:
        g.store = Store(folder, create=False)

    @app.teardown_request
    def close_store(_error: object) -> None:
        if store := g.pop("store", None):
            store.close()

    @app.errorhandler(EdgepollenError)
    @app.errorhandler(HTTPException)
    def explain(error: Any) -> Response:
        return Response(
            getattr(error, "description", str(error)),
            getattr(error, "code", 400),
            mimetype="text/plain",
        )

    return app

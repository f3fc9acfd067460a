"""Who may use the dashboard, and from where."""

import hmac
import time
import urllib.parse
from collections import deque

from flask import Flask, Response, abort, request

from .hosts import is_loopback

_MOST_GUESSES = 10  # wrong passwords a minute
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none';"
    " form-action 'self'"
)


def guard(app: Flask, password: str | None) -> None:
    """Add the checks to every request."""
    guesses: deque[float] = deque(maxlen=_MOST_GUESSES)

    @app.before_request
    def check() -> Response | None:
        if password:
            if len(guesses) == _MOST_GUESSES and time.monotonic() - guesses[0] < 60:
                abort(429, "Too many wrong passwords; wait a minute.")
            given = request.authorization and request.authorization.password
            if not hmac.compare_digest((given or "").encode(), password.encode()):
                guesses.extend([time.monotonic()] * bool(given))
                return Response(
                    "Give the password, with any user name.",
                    401,
                    {"WWW-Authenticate": 'Basic realm="edgepollen", charset="UTF-8"'},
                )
        elif not is_loopback(urllib.parse.urlsplit(f"//{request.host}").hostname or ""):
            # Another site's name may be made to point at this computer (DNS rebinding).
            abort(403, "Open the dashboard as localhost, or give it a password.")
        # Another site can send a form, but needs our consent to add a header, and never gets it.
        if request.method not in ("GET", "HEAD") and request.headers.get("X-Edgepollen") != "1":
            abort(403, "Changes come only from the dashboard's own pages.")
        return None

    @app.after_request
    def seal(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Referrer-Policy"] = "no-referrer"
        return response

"""The page on which the owner marks periods invalid."""

from flask import Blueprint, abort, render_template, request

from edgepollen.workflows.invalid import MOST_REASON, mark_invalid, undo_invalid

from .pages import current_store

invalid = Blueprint("invalid", __name__)


def _fields(*names: str) -> list[str]:
    body = request.get_json(force=True)
    if not isinstance(body, dict) or not all(isinstance(body.get(name), str) for name in names):
        abort(400, f"Give {', '.join(names)}.")
    return [body[name] for name in names]


@invalid.get("/invalid")
def periods() -> str:
    marked = sorted(current_store().invalid.all(), key=lambda period: period.start, reverse=True)
    return render_template("invalid.html", periods=marked, most_reason=MOST_REASON)


@invalid.post("/invalid")
def mark() -> dict[str, str]:
    count = mark_invalid(current_store(), *_fields("start", "end", "reason"))
    return {"message": f"Marked. Cycles that are now gaps: {count}."}


@invalid.post("/invalid/undo")
def undo() -> dict[str, str]:
    count = undo_invalid(current_store(), *_fields("start", "end"))
    return {"message": f"Undone. Cycles that count again: {count}."}

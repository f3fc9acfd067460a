"""The viewer: a frame or a scan at full resolution, with its boxes."""

import statistics
from typing import Any

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for

from edgepollen.errors import PictureError
from edgepollen.storage.frames import Frame
from edgepollen.storage.grains import StoredGrain
from edgepollen.workflows.report import reason_text
from edgepollen.workflows.viewing import TILE_PX, picture_of

from .pages import current_store, number_argument

viewer = Blueprint("viewer", __name__)
_FRAME = "/frame/<int(max=4611686018427387904):number>"
_MOST_BOXES = 2000  # in view; more would hide the picture
_LARGE_GRAIN_PX = 1000  # a box whose corner lies so far outside the view may reach into it


def _frame(number: int) -> Frame:
    if not (frame := current_store().frames.get(number)):
        abort(404, "There is no such frame.")
    return frame


def _boxes(grains: list[StoredGrain]) -> list[dict[str, Any]]:
    shown = {name: taxon.display for name, taxon in current_store().taxa.known().items()}
    boxes = []
    for grain in grains:
        name = shown.get(grain.name or "") or grain.name or ""
        if grain.left_out and grain.left_out != grain.name:
            name = reason_text(f"({grain.left_out})")
        kind = "counted" if grain.counts else "repeat" if grain.excluded else "rejected"
        own = {
            "grain": grain.grain,
            "box": grain.box,
            "plane": grain.plane,
            "um": grain.diameter_um,
        }
        boxes.append(own | {"name": name, "kind": kind, "checked": bool(grain.label)})
    return boxes


@viewer.get("/grain/<int(max=4611686018427387904):number>")
def place(number: int) -> Any:
    if not (found := current_store().grains.get([number])):
        abort(404, "There is no such grain.")
    return redirect(url_for(".view", number=found[0].frame, grain=number))


@viewer.get(f"{_FRAME}/view")
def view(number: int) -> str:
    store = current_store()
    wanted = [g for g in store.grains.get([number_argument("grain", 0)]) if g.frame == number]
    frame = store.frames.get(number) if wanted else _frame(number)
    try:
        picture = frame and picture_of(store, frame)
    except PictureError:
        picture = None
    if not frame or not picture:
        return render_template("viewer.html", frame=frame, picture=None, grains=wanted)
    planes = [
        g.plane for g in wanted or store.grains.of_frame(number, most=50) if g.plane is not None
    ]
    plane = statistics.median_low(planes) if planes else picture.planes // 2
    before, after = store.frames.beside(frame)
    settings = {
        "frame": number,
        "width": frame.width,
        "size": [picture.width, picture.height],
        "tile": TILE_PX,
        "version": (frame.fingerprint or "")[:8] + str(picture.width),
        "plane": min(plane, picture.planes - 1),
        "selected": next(iter(_boxes(wanted)), None),
    }
    return render_template(
        "viewer.html", frame=frame, picture=picture, settings=settings, before=before, after=after
    )


@viewer.get(f"{_FRAME}/tile/<int:plane>/<int:level>/<int:column>_<int:row>.jpg")
def tile(number: int, plane: int, level: int, column: int, row: int) -> Response:
    jpeg = picture_of(current_store(), _frame(number)).tile(level, column, row, plane)
    return Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=300"})


@viewer.get(f"{_FRAME}/boxes")
def boxes(number: int) -> dict[str, Any]:
    """Those in the view from x0, y0 to x1, y1, unless they are too many."""
    store, frame = current_store(), _frame(number)
    if frame.measurement:
        found = store.grains.of_frame(number, most=_MOST_BOXES)
        return {"boxes": _boxes(found), "too_many": False}
    start = [number_argument(name, 0) - _LARGE_GRAIN_PX for name in ("x0", "y0")]
    end = number_argument("x1", frame.width), number_argument("y1", frame.height)
    numbers = store.tallies.within(number, [*start, *end], _MOST_BOXES + 1)
    too_many = len(numbers) > _MOST_BOXES
    return {"boxes": [] if too_many else _boxes(store.grains.get(numbers)), "too_many": too_many}


@viewer.get(f"{_FRAME}/next")
def following(number: int) -> dict[str, Any]:
    """The box after `grain`, or with `back` the one before it."""
    store = current_store()
    found = store.grains.beside(number, number_argument("grain", 0), back="back" in request.args)
    return {"boxes": _boxes(found)}

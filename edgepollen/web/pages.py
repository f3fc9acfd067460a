"""The pages that only read."""

from collections import Counter
from datetime import UTC, date, datetime
from typing import Any

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for

from edgepollen.config import time_zone
from edgepollen.counting.daily import Rules
from edgepollen.counting.levels import Levels
from edgepollen.counting.means import Span
from edgepollen.counting.problems import is_silent, problems
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.state import HEALTH
from edgepollen.storage.store import Store
from edgepollen.workflows.export import open_series
from edgepollen.workflows.outlook import Record

from . import air

PAGE = 240  # grains or frames
_MOST_IN_FRAME = 2000  # grains
pages = Blueprint("pages", __name__)


def current_store() -> Store:
    """The one that is open for this request."""
    store: Store = g.store
    return store


@pages.app_context_processor
def _everywhere() -> dict[str, Any]:
    site, taxa = current_store().site, current_store().taxa.all()
    rules = Rules(time_zone(site.timezone), site.min_coverage, Levels(), taxa)
    return {"site": site, "taxa": taxa, **air.wording(rules)}


def number_argument(name: str, default: int) -> int:
    """From the query."""
    return min(max(request.args.get(name, default, int), 0), NO_LIMIT)


@pages.get("/")
def now() -> Any:
    store = current_store()
    if not store.site.name:
        return redirect(url_for("samples.index"))
    record, frame, health = Record.of_store(store), store.frames.latest(), store.state.get(HEALTH)
    return render_template(
        "now.html",
        **air.now_values(record),
        health=health,
        silent=record.latest and is_silent(record.latest, health, datetime.now(UTC)),
        problems=problems(record.latest, health, store.site.low_v),
        backlog=store.outbox.backlog(),
        frame=frame,
        grains=store.grains.of_frame(frame.frame, most=_MOST_IN_FRAME) if frame else [],
    )


@pages.get("/history")
def history() -> str:
    return render_template("history.html", **air.history_values(Record.of_store(current_store())))


@pages.get("/seasons")
def seasons() -> str:
    return render_template("seasons.html", **air.seasons_values(Record.of_store(current_store())))


@pages.get("/means-by-<any(hour, day):span>.csv")
def download(span: Span) -> Response:
    with open_series(current_store().folder) as (series,):
        return air.means_download(series, span)


@pages.get("/frames")
def frames() -> str:
    store = current_store()
    if sample := number_argument("sample", 0):
        found = store.frames.of_sample(sample, number_argument("first", 0), PAGE)
    else:
        found = store.frames.all(number_argument("after", 0), PAGE)
    counts = store.frames.counts([frame.frame for frame in found])
    return render_template("frames.html", frames=found, counts=counts, more=len(found) == PAGE)


@pages.get("/frame/<int(max=4611686018427387904):number>")
@pages.get("/cycle/<id>")
def frame(number: int | None = None, id: str | None = None) -> str:
    store = current_store()
    frame = store.frames.of_measurement(id) if id else store.frames.get(number or 0)
    measurement = store.measurements.get(id or (frame and frame.measurement) or "")
    if not frame and not measurement:
        abort(404, "There is no such frame.")
    after = number_argument("after", 0)
    found = store.grains.of_frame(frame.frame, after, _MOST_IN_FRAME) if frame else []
    return render_template(
        "frame.html",
        frame=frame,
        measurement=measurement,
        grains=found,
        more=len(found) == _MOST_IN_FRAME,
    )


@pages.get("/grains")
def grains() -> str:
    """Those behind a daily mean, those that people have named, or those that were rejected."""
    store = current_store()
    taxon = request.args.get("taxon")
    day = request.args.get("day", None, date.fromisoformat)
    before = number_argument("before", NO_LIMIT)
    counts: Counter[str] = Counter()
    if day and 1970 < day.year < 2200:
        record = Record.of_store(store)
        cycles = record.between(*record.bounds(day))
        for m in cycles:
            named = {name: count.count for name, count in m.taxa.items()}
            counts.update(named or {"unnamed": m.total.count if m.total else 0})
        found = store.grains.counted_in([m.id for m in cycles if m.total], taxon, before, PAGE)
    elif taxon:
        found = store.grains.labelled(taxon, before, PAGE)
    else:
        found = store.grains.refused(before, PAGE)
    return render_template(
        "grains.html", grains=found, taxon=taxon, day=day, counts=counts, more=len(found) == PAGE
    )


def _jpeg(data: bytes | None) -> Response:
    if not data:
        abort(404, "This picture has been deleted to make room.")
    return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=300"})


@pages.get("/frame/<int(max=4611686018427387904):number>.jpg")
def preview(number: int) -> Response:
    return _jpeg(current_store().frames.preview(number))


@pages.get("/grain/<int(max=4611686018427387904):number>.jpg")
def crop(number: int) -> Response:
    return _jpeg(current_store().grains.crop(number))

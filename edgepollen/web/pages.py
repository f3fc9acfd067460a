"""The pages that only read. Each asks for a bounded number of rows, however long the season."""

import io
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from markupsafe import Markup

from edgepollen.config import time_zone
from edgepollen.counting.levels import load_levels
from edgepollen.counting.means import Mean, Span, following
from edgepollen.records import Taxon
from edgepollen.reports.charts import over_time
from edgepollen.reports.tables import write_means
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.state import HEALTH
from edgepollen.storage.store import Store

PAGE = 240  # grains or frames
_MOST_IN_FRAME = 2000  # grains
_DAYS = 30
_UNITS = {"per_m3": "grains/m³", "per_cm2_day": "grains/cm² a day"}
pages = Blueprint("pages", __name__)


def current_store() -> Store:
    """The one that is open for this request."""
    store: Store = g.store
    return store


@pages.app_context_processor
def _everywhere() -> dict[str, Any]:
    site, taxa = current_store().site, current_store().taxa.all()
    zone = time_zone(site.timezone)
    return {
        "site": site,
        "taxa": taxa,
        "shown": lambda name: (taxa[name].display or name) if name in taxa else (name or "unnamed"),
        "local": lambda moment, form="%-d %b %H:%M": moment.astimezone(zone).strftime(form),
        "units": _UNITS,
    }


def number_argument(name: str, default: int) -> int:
    """From the query."""
    return min(max(request.args.get(name, default, int), 0), NO_LIMIT)


@pages.get("/")
def now() -> Any:
    store = current_store()
    if not store.site.name:
        return redirect(url_for("samples.index"))
    latest, day, rows = store.measurements.latest(), None, []
    if latest:
        today = latest.start.astimezone(time_zone(store.site.timezone)).date()
        day = next(
            (
                d
                for d in store.measurements.days(today - timedelta(2), today)[::-1]
                if d.total is not None
            ),
            None,
        )
    if day:
        levels, taxa = load_levels(store.site.levels), current_store().taxa.all()
        for name, value in sorted(day.taxa.items(), key=lambda pair: -pair[1]):
            level = levels.of(taxa.get(name, Taxon(name)), value) if day.unit == "per_m3" else None
            if value or level:
                rows.append((name, value, level))
    frame = store.frames.latest()
    grains = store.grains.of_frame(frame.frame, most=_MOST_IN_FRAME) if frame else []
    health = store.state.get(HEALTH)
    late = bool(
        latest
        and health
        and datetime.now(UTC) > (health.next_cycle or latest.end) + 2 * (latest.end - latest.start)
    )
    return render_template(
        "now.html",
        latest=latest,
        day=day,
        rows=rows,
        health=health,
        late=late,
        backlog=store.outbox.backlog(),
        frame=frame,
        grains=grains,
    )


def _chart(means: list[Mean], form: str) -> Markup:
    taxa = current_store().taxa.all()
    names = {name for mean in means for name in mean.taxa}
    series = {
        (name in taxa and taxa[name].display) or name: [mean.taxa.get(name) for mean in means]
        for name in sorted(names)
    }
    unit = next((mean.unit for mean in means[::-1] if mean.total is not None), "per_m3")
    return over_time(
        [mean.start.strftime(form) for mean in means],
        series,
        [mean.total for mean in means],
        _UNITS[unit],
    )


@pages.get("/history")
def history() -> str:
    store = current_store()
    zone, latest = time_zone(store.site.timezone), store.measurements.latest()
    newest = (latest.start if latest else datetime.now(UTC)).astimezone(zone).date()
    day = min(
        max(request.args.get("day", newest, date.fromisoformat), date(1971, 1, 1)), date(2199, 1, 1)
    )
    start = datetime.combine(day, time(), zone).astimezone(UTC)
    end = following(start, "day", zone)
    hours = {
        mean.start.astimezone(UTC): mean for mean in store.measurements.means(start, end, "hour")
    }
    starts = [
        start + timedelta(hours=h) for h in range(round((end - start).total_seconds() / 3600))
    ]
    stored = {
        mean.start.date(): mean for mean in store.measurements.days(day - timedelta(_DAYS - 1), day)
    }
    days = [
        stored.get(d) or Mean(datetime.combine(d, time()))
        for d in (day - timedelta(n) for n in range(_DAYS)[::-1])
    ]
    return render_template(
        "history.html",
        day=day,
        step=timedelta(1),
        hourly=_chart([hours.get(s) or Mean(s.astimezone(zone)) for s in starts], "%H:%M"),
        daily=_chart(days, "%-d %b"),
        cycles=store.measurements.between(start, end)[::-1][:PAGE],
    )


@pages.get("/means-by-<any(hour, day):span>.csv")
def download(span: Span) -> Response:
    text = io.StringIO()
    write_means(
        text,
        current_store().measurements.means(
            datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC), span
        ),
        span,
    )
    return Response(
        text.getvalue(), mimetype="text/csv", headers={"Content-Disposition": "attachment"}
    )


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
    if day and 1970 < day.year < 2200:
        zone = time_zone(store.site.timezone)
        start = datetime.combine(day, time(), zone).astimezone(UTC)
        cycles = store.measurements.between(start, following(start, "day", zone))
        found = store.grains.counted_in([m.id for m in cycles if m.total], taxon, before, PAGE)
    elif taxon:
        found = store.grains.labelled(taxon, before, PAGE)
    else:
        found = store.grains.refused(before, PAGE)
    return render_template(
        "grains.html", grains=found, taxon=taxon, day=day, more=len(found) == PAGE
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

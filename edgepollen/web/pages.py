"""The pages that only read. Each asks for a bounded number of rows, however long the season."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from markupsafe import Markup

from edgepollen.config import time_zone
from edgepollen.counting.levels import load_levels
from edgepollen.counting.means import Mean, Span, following
from edgepollen.counting.sheets import write_means
from edgepollen.records import Health, Taxon
from edgepollen.storage.corrections import Corrections
from edgepollen.storage.gallery import Gallery
from edgepollen.storage.logbook import Logbook

from .charts import over_time

PAGE = 240  # grains or frames
_DAYS = 30
_UNITS = {"per_m3": "grains/m³", "per_cm2_day": "grains/cm² a day"}
pages = Blueprint("pages", __name__)


@pages.app_context_processor
def _everywhere() -> dict[str, Any]:
    site, taxa = Logbook(g.database).site, Corrections(g.database).taxa()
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
    return min(max(request.args.get(name, default, int), 0), 2**62)


@pages.get("/")
def now() -> Any:
    logbook = Logbook(g.database)
    if not logbook.site.name:
        return redirect(url_for(".frames"))
    latest, day, rows = logbook.latest(), None, []
    if latest:
        today = latest.start.astimezone(time_zone(logbook.site.timezone)).date()
        day = next(
            (d for d in logbook.days(today - timedelta(2), today)[::-1] if d.total is not None),
            None,
        )
    if day:
        levels, taxa = load_levels(logbook.site.levels), Corrections(g.database).taxa()
        for name, value in sorted(day.taxa.items(), key=lambda pair: -pair[1]):
            level = levels.of(taxa.get(name, Taxon(name)), value) if day.unit == "per_m3" else None
            rows += [(name, value, level)] * bool(value or level)
    frame = g.database.rows("SELECT * FROM frames ORDER BY frame DESC LIMIT 1")
    grains = (
        Gallery(g.database).grains("WHERE frame = ? LIMIT 2000", frame[0]["frame"]) if frame else []
    )
    health = g.database.note("health", Health)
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
        backlog=logbook.backlog(),
        frame=frame and frame[0],
        grains=grains,
    )


def _chart(means: list[Mean], form: str) -> Markup:
    taxa = Corrections(g.database).taxa()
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
    logbook = Logbook(g.database)
    zone, latest = time_zone(logbook.site.timezone), logbook.latest()
    newest = (latest.start if latest else datetime.now(UTC)).astimezone(zone).date()
    day = min(
        max(request.args.get("day", newest, date.fromisoformat), date(1971, 1, 1)), date(2199, 1, 1)
    )
    start = datetime.combine(day, time(), zone).astimezone(UTC)
    end = following(start, "day", zone)
    hours = {mean.start.astimezone(UTC): mean for mean in logbook.means(start, end, "hour")}
    starts = [
        start + timedelta(hours=h) for h in range(round((end - start).total_seconds() / 3600))
    ]
    stored = {mean.start.date(): mean for mean in logbook.days(day - timedelta(_DAYS - 1), day)}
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
        cycles=logbook.between(start, end)[::-1][:PAGE],
    )


@pages.get("/means-by-<any(hour, day):span>.csv")
def download(span: Span) -> Response:
    text = io.StringIO()
    write_means(
        text,
        Logbook(g.database).means(
            datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC), span
        ),
        span,
    )
    return Response(
        text.getvalue(), mimetype="text/csv", headers={"Content-Disposition": "attachment"}
    )


@pages.get("/frames")
def frames() -> str:
    counted = "SELECT count(*) FROM grains WHERE grains.frame = frames.frame AND rejected = ''"
    rows = g.database.rows(
        f"SELECT frame, name, ({counted}) FROM frames WHERE frame > ? ORDER BY frame LIMIT ?",
        number_argument("after", 0),
        PAGE,
    )
    return render_template("frames.html", frames=rows, more=len(rows) == PAGE)


@pages.get("/frame/<int(max=4611686018427387904):number>")
@pages.get("/cycle/<id>")
def frame(number: int | None = None, id: str | None = None) -> str:
    rows = g.database.rows("SELECT * FROM frames WHERE frame = ? OR measurement = ?", number, id)
    measurement = Logbook(g.database).get(id or (rows and rows[0]["measurement"]) or "")
    if not rows and not measurement:
        abort(404, "There is no such frame.")
    found = (
        Gallery(g.database).grains(
            "WHERE frame = ? AND grain > ? ORDER BY grain LIMIT 2000",
            rows[0]["frame"],
            number_argument("after", 0),
        )
        if rows
        else []
    )
    return render_template(
        "frame.html",
        frame=rows and rows[0],
        measurement=measurement,
        grains=found,
        more=len(found) == 2000,
    )


@pages.get("/grains")
def grains() -> str:
    """Those behind a daily mean, those that people have named, or those that were rejected."""
    taxon, day, before = (
        request.args.get("taxon"),
        request.args.get("day", None, date.fromisoformat),
        number_argument("before", 2**62),
    )
    where, values = "label IS NULL AND rejected != ''", []
    if day and 1970 < day.year < 2200:
        zone = time_zone(Logbook(g.database).site.timezone)
        start = datetime.combine(day, time(), zone).astimezone(UTC)
        ids = [
            m.id
            for m in Logbook(g.database).between(start, following(start, "day", zone))
            if m.total
        ]
        where = (
            "frame IN (SELECT frame FROM frames WHERE measurement IN (SELECT value FROM"
            " json_each(?))) AND (label IS NOT NULL OR rejected = '')"
        )
        where, values = (
            where + " AND (? IS NULL OR coalesce(label, taxon, 'unknown') = ?)",
            [json.dumps(ids), taxon, taxon],
        )
    elif taxon:
        where, values = "label = ?", [taxon]
    found = Gallery(g.database).grains(
        f"WHERE {where} AND grain < ? ORDER BY grain DESC LIMIT ?", *values, before, PAGE
    )
    return render_template(
        "grains.html", grains=found, taxon=taxon, day=day, more=len(found) == PAGE
    )


def _jpeg(data: bytes | None) -> Response:
    if not data:
        abort(404, "This picture has been deleted to make room.")
    return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=300"})


@pages.get("/frame/<int(max=4611686018427387904):number>.jpg")
def preview(number: int) -> Response:
    return _jpeg(Gallery(g.database).preview(number))


@pages.get("/grain/<int(max=4611686018427387904):number>.jpg")
def crop(number: int) -> Response:
    gallery = Gallery(g.database)
    return _jpeg(next(map(gallery.crop, gallery.grains("WHERE grain = ?", number)), None))

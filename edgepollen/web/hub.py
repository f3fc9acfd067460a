"""The hub: a network's pages, on a collector's database."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
from flask import Blueprint, Response, abort, current_app, g, render_template, request, url_for

from edgepollen.counting.daily import Rules
from edgepollen.counting.levels import Levels
from edgepollen.counting.means import Span
from edgepollen.errors import SettingError
from edgepollen.mqtt.commands import HubKey
from edgepollen.mqtt.relay import obeys
from edgepollen.reports.charts import lines
from edgepollen.reports.maps import Pin, station_map
from edgepollen.reports.rendering import day_text
from edgepollen.reports.seasons import unit_of
from edgepollen.storage.commands import CommandStore
from edgepollen.storage.network import Network, StationRecord
from edgepollen.workflows.bulletin import read_bulletin
from edgepollen.workflows.export import Series
from edgepollen.workflows.fleet import Dispatch
from edgepollen.workflows.outlook import Record, ranked
from edgepollen.workflows.overview import STATES, Standing, overview, standing

from . import air
from .corrections import body_of
from .uploads import Upload, uploaded

_MOST_COMPARED = 8
_MOST_COMMANDS = 200
_SPANS = (7, 30, 90, 365)  # days
hub = Blueprint("hub", __name__)


class _Order(Upload):
    stations: list[str] = []  # "#" is all that obey, since no name holds one
    first: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{0,15}$")] = ""
    last: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{0,15}$")] = ""
    factors: str = ""
    since: str = ""


def _network() -> Network:
    return Network(g.archive)


def _key() -> HubKey | None:
    key: HubKey | None = current_app.config["HUB_KEY"]
    return key


def _station(name: str | None = None) -> StationRecord:
    name = request.args.get("station", "") if name is None else name
    if "\0" in name or not (station := _network().get(name)):
        abort(404, "There is no such station.")
    return station


def _page(template: str, values: Any) -> str:
    """One station's."""
    station = _station()
    record = Record.of_network(_network(), station)
    return render_template(
        template,
        station=station,
        standing=standing(station, datetime.now(UTC)),
        commands=CommandStore(g.archive).newest(10, station.name),
        **air.wording(record.rules),
        **values(record),
    )


@hub.app_context_processor
def _everywhere() -> dict[str, Any]:
    return air.wording(Rules(None, 1, Levels())) | {"hub": True, "site": {"name": "Pollen network"}}


def _link(station: StationRecord) -> str:
    return url_for(".station", station=station.name)


def _row(each: Standing) -> dict[str, Any]:
    station, rules = each.station, each.station.about.rules()
    day = station.summary.last_24h if each.state not in ("silent", "retired") else None
    worst = [(rules.shown(taxon), rate) for taxon, rate in ranked(day)[:1]] if day else []
    return vars(each) | {"link": _link(station), "total": day and day.total, "worst": worst}


@hub.get("/")
def stations() -> str:
    rows = [_row(each) for each in overview(_network(), datetime.now(UTC))]
    pins = [
        Pin(
            row["station"].name,
            about.latitude,
            about.longitude,
            row["state"].replace(" ", "-"),
            "; ".join(row["problems"]) or row["state"],
            row["link"],
        )
        for row in reversed(rows)
        if (about := row["station"].about).latitude is not None and about.longitude is not None
    ]
    counts = Counter(row["state"] for row in rows)
    return render_template(
        "hub/stations.html",
        rows=rows,
        counts={state: counts[state] for state in STATES if counts[state]},
        map=station_map(pins),
        unplaced=len(rows) - len(pins),
    )


@hub.get("/station")
def station() -> str:
    return _page("hub/station.html", air.now_values)


@hub.get("/history")
def history() -> str:
    return _page("history.html", air.history_values)


@hub.get("/seasons")
def seasons() -> str:
    return _page("seasons.html", air.seasons_values)


@hub.get("/means-by-<any(hour, day):span>.csv")
def download(span: Span) -> Response:
    station = _station()
    return air.means_download(Series(g.archive, station.name, station.about.rules()), span)


@hub.post("/retire")
def retire() -> dict[str, str]:
    _network().retire(_station(body_of(Upload).name).name)
    return {"message": "Retired. Its data stay, and a new measurement puts it back in service."}


@hub.get("/compare")
def compare() -> str:
    everyone = _network().all()
    wanted = request.args.getlist("station")
    chosen = [s for s in everyone if s.name in wanted] or everyone[:4]
    records = [Record.of_network(_network(), s) for s in chosen[:_MOST_COMPARED]]
    last = air.day_argument("to", max((r.newest_day for r in records), default=date.today()))
    count = next((n for n in _SPANS if str(n) == request.args.get("days")), 30)
    means = {record.name: record.days(last, count) for record in records}
    units = {name: unit_of(days) for name, days in means.items()}
    unit = next(iter(units.values()), "")
    taxa = {t: r.rules.shown(t) for r in records for day in means[r.name] for t in day.taxa}
    taxon = request.args.get("taxon", "")
    series = {
        name: [day.taxa.get(taxon) if taxon in taxa else day.total for day in days]
        for name, days in means.items()
        if units[name] == unit
    }
    days = [last - timedelta(n) for n in reversed(range(count))]
    labels, titles = [day.strftime("%-d %b") for day in days], list(map(day_text, days))
    return render_template(
        "hub/compare.html",
        everyone=everyone,
        series=series,
        left_out=[s.name for s in chosen if s.name not in series],
        most=_MOST_COMPARED,
        names=taxa,
        taxon=taxon,
        last=last,
        count=count,
        spans=_SPANS,
        unit=unit,
        chart=lines(labels, series, unit, titles=titles),
    )


@hub.get("/bulletin")
@hub.get("/bulletin.<any(csv, json):form>")
def bulletin(form: str | None = None) -> Any:
    found = read_bulletin(_network(), air.day_argument("day", date.today() - timedelta(1)))
    if form == "csv":
        return air.csv_download(found.write_csv, f"bulletin-{found.day}.csv")
    if form == "json":
        return Response(msgspec.json.encode(found.entries), mimetype="application/json")
    return render_template(
        "hub/bulletin.html", day=found.day, step=timedelta(1), table=found.html()
    )


@hub.get("/fleet")
def fleet() -> str:
    key, everyone = _key(), _network().all()
    return render_template(
        "hub/fleet.html",
        key=key,
        obeying=[s.name for s in everyone if key and obeys(s, key)],
        count=len(everyone),
        commands=CommandStore(g.archive).newest(_MOST_COMMANDS),
    )


@hub.post("/fleet/<any(doctor, resend, factors, pack):kind>")
def send(kind: Literal["doctor", "resend", "factors", "pack"]) -> dict[str, str]:
    if not (key := _key()):
        raise SettingError("This hub has no key; start it with --key.")
    order = body_of(_Order)
    dispatch = Dispatch(g.archive, key, None if "#" in order.stations else order.stations)
    if kind == "doctor":
        sent = dispatch.doctor()
    elif kind == "resend":
        sent = dispatch.resend(*(int(n) if n else None for n in (order.first, order.last)))
    elif kind == "factors":
        try:
            since = date.fromisoformat(order.since) if order.since else None
        except ValueError:
            raise SettingError("Give the first day as YYYY-MM-DD.") from None
        sent = dispatch.factors([f for f in order.factors.split(";") if f.strip()], since)
    else:
        with uploaded(order.upload) as file:
            sent = dispatch.pack(file, order.name)
    return {"message": f"Signed and queued for {len(sent)} of the stations."}

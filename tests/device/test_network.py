"""The hub's database, its pages and `export`, with no broker."""

import csv
import json
import re
import shutil
import tracemalloc
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import ODD_NAME, START, measurement, run

from edgepollen.config import StationSettings
from edgepollen.counting.daily import Rules
from edgepollen.counting.levels import load_levels, table_for
from edgepollen.counting.means import Mean, means
from edgepollen.counting.seasons import seasons
from edgepollen.counting.sequences import Hole, holes, runs
from edgepollen.demo_network import fill_network
from edgepollen.records import Health, Taxon
from edgepollen.reports.charts import colour_of, over_time
from edgepollen.reports.rendering import period_text, time_text
from edgepollen.storage.archive import EARLIEST, LATEST, Archive
from edgepollen.storage.network import About, Network
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.web.app import create_app, create_hub
from edgepollen.workflows.export import open_series, read_means
from edgepollen.workflows.overview import overview, standing

BIRCH = Taxon("betula", "Birch", "tree")
UTC_STATION = About(timezone="UTC", taxa=(BIRCH,), version="test")


@pytest.fixture
def network(tmp_path):
    with Archive(str(tmp_path / "c.db"), create=True) as archive:
        yield Network(archive)


def collect(network, measurements, about=UTC_STATION):
    measurements = list(measurements)
    network.archive.store([(m, msgspec.json.encode(m)) for m in measurements])
    for name in {m.station for m in measurements}:
        network.note_about(name, about)
    network.settle()
    return network.get(measurements[-1].station)


def card(name, hours, first=1, grains=1, **changes):
    """One measurement for each of these hours after START, numbered from `first`."""
    return [
        measurement(
            first + n,
            ["betula"] * grains,
            id=f"{name}-{first + n}",
            start=START + timedelta(hours=hour - first - n + 1),
            **changes,
        )
        for n, hour in enumerate(hours)
    ]


def test_the_last_24_hours_today_and_yesterday_have_levels_and_intervals():
    cycles = card("a", range(24), grains=2) + card("a", range(24, 32), 25, grains=20)
    daily = Rules(UTC, 0.75, load_levels("meteoswiss")).daily(cycles, cycles[-1])
    birch = [w.taxa["betula"] for w in (daily.last_24h, daily.today, daily.yesterday)]
    assert [(r.per_m3, r.level) for r in birch] == [(40, "moderate"), (100, "high"), (10, "low")]
    assert (birch[2].ci95, daily.today.coverage) == ((7.4, 13.3), 1)  # 48 grains in 4.8 m³
    assert daily.last_24h.taxa["poaceae"].ci95 == (0, 0.77)
    assert "alnus" not in daily.last_24h.taxa


def test_now_opens_with_todays_answer(tmp_path):
    with Store(tmp_path) as store, store.transaction():
        store.set_site(Site("roof-1", timezone="UTC", levels="meteoswiss", taxa=(BIRCH,)))
        for hours, first, grains in (
            (range(24), 1, 1),
            (range(24, 72), 25, 16),
            (range(72, 80), 73, 40),
        ):
            for m in card("a", hours, first, grains):
                store.measurements.write(m)
    page = create_app(tmp_path).test_client().get("/").text
    text = " ".join(re.sub("<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL).split())
    assert re.search(r"Birch (is|was) high Birch: 120 grains/m³ over 24 hours, and rising", text)
    assert re.search(r"High since 13 Apr.*Levels: MeteoSwiss", text)
    assert re.search(r"15 Apr( 2027)? 00:00 to 08:00 UTC Taxon [^.]* Birch 200 ", text)


def test_times_name_their_zone_and_another_year():
    assert time_text(datetime(2019, 7, 1, 10, tzinfo=UTC), UTC) == "1 Jul 2019 10:00 UTC"
    today = datetime.now(UTC).replace(month=6, day=1, hour=8, minute=0)
    assert period_text(today, today + timedelta(hours=1), UTC) == "1 Jun 08:00 to 09:00 UTC"


def test_a_gap_has_no_bar_and_a_taxon_keeps_its_colour():
    first = over_time(
        ["a", "b", "c"], {"x": [9, None, 0], "betula": [1, None, 0]}, [10, None, 0], "u"
    )
    second = over_time(["a"], {"betula": [9], "x": [1]}, [10], "u")
    assert (first.count('tabindex="-1" class="gap"'), "M1.1" in first) == (1, False)
    for chart in (first, second):
        assert f'{colour_of("betula")}"></span>betula' in chart
        assert f'{colour_of("x")}"></span>x' in chart


@pytest.mark.parametrize(
    ("zone", "table"),
    [("Europe/Zurich", "meteoswiss"), ("Europe/Berlin", "europe"), ("America/Chicago", "nab")],
)
def test_the_level_table_follows_the_country(zone, table):
    assert table_for(StationSettings("a", timezone=zone)) == table
    assert table_for(StationSettings("a", timezone=zone, levels="own.toml")) == "own.toml"


@given(st.lists(st.sets(st.integers(1, 30)), min_size=1, max_size=3))
def test_each_card_has_its_own_holes(cards):
    sent = [
        measurement(n, station_id=f"card{c}", start=START + timedelta(9 * c))
        for c, numbers in enumerate(cards)
        for n in numbers
    ]
    found, count = holes(runs(sent))
    assert count == sum(map(bool, cards))
    assert [n for hole in found for n in range(hole.first, hole.last + 1)] == [
        n for numbers in cards for n in range(1, max(numbers, default=0)) if n not in numbers
    ]


def test_a_new_card_without_identity_hides_no_hole_and_an_upgrade_makes_none(network):
    sent = card("a", range(10)) + card("b", (20, 21)) + card("b", (25, 26), 6)
    summary = collect(network, sent + card("b", (27, 28), 8, station_id="b")).summary
    assert (summary.holes, summary.cards) == ([Hole(3, 5, True)], 2)


@pytest.mark.parametrize("ids", [(None, None), ("a", "b")])
def test_twins_are_reported_and_not_averaged(network, caplog, ids):
    sent = card("a", range(48), station_id=ids[0]) + card("b", range(24), 1, 90, station_id=ids[1])
    station = collect(network, sent)
    assert (station.summary.twins_on, station.summary.holes) == (START.date(), [])
    assert "two stations have this name" in standing(station, sent[47].end).problems
    stored = network.days("roof-1", date.min, date.max)
    assert [day.total for day in stored] == [None, 5]
    assert read_means(network.archive.path) == stored
    assert "48 measurements share their time" in caplog.text


def test_a_renamed_station_takes_its_history_along_and_leaves_its_twin(network):
    mine, twin = card("a", range(24), station_id="a"), card("b", range(24), 1, 4, station_id="b")
    collect(network, mine + twin)
    about = msgspec.structs.replace(
        UTC_STATION, station_id="a", formerly={"roof-1": mine[-1].start}
    )
    later = card("a", range(24, 48), 25, station_id="a", station="garden")
    assert collect(network, later, about).summary.holes == []
    about.formerly["garden"] = later[-1].start
    collect(network, card("a", [48], 49, station_id="a", station="shed"), about)
    totals = {
        s.name: [d.total for d in network.days(s.name, date.min, date.max)] for s in network.all()
    }
    assert totals == {"roof-1": [20], "shed": [5, 5, None]}


def test_a_copied_card_takes_nothing_from_the_original(network):
    collect(network, original := card("a", range(9), station_id="a"))
    about = msgspec.structs.replace(
        UTC_STATION, station_id="a", formerly={"roof-1": original[2].start}
    )
    collect(network, card("c", [4], 4, station_id="a", station="copy"), about)
    assert network.archive.between("roof-1", EARLIEST, LATEST) == original


def test_counts_that_cannot_be_true_are_left_out(network):
    sent = card("a", range(24))
    huge = msgspec.structs.replace(sent[0].total, count=2**52)
    for n, wrong in enumerate(({"quality": "fog"}, {"air_m3": 1e-320}, {"total": huge})):
        sent[5 * n] = msgspec.structs.replace(sent[5 * n], **wrong)
    assert collect(network, sent).summary.last_24h.total.per_m3 == 5
    assert [(day.total, day.coverage) for day in read_means(network.archive.path)] == [(5, 0.875)]


@given(st.randoms())
def test_stored_means_are_those_of_the_measurements_in_any_order_of_arrival(
    tmp_path_factory, chance
):
    sent = [
        m for hour in range(0, 60, 4) for m in card("a", [hour], hour + 1, hour, period_minutes=240)
    ]
    moved = {"start": START + timedelta(40), "end": START + timedelta(40, 3600), "revision": 1}
    revised = msgspec.structs.replace(sent[-1], **moved)
    arriving = chance.sample([*sent, revised], len(sent) + 1)
    about = About(timezone=chance.choice(["Asia/Kathmandu", "America/Denver"]), version="test")
    with Archive(str(tmp_path_factory.mktemp("hub") / "c.db"), create=True) as archive:
        archive.rows("PRAGMA synchronous = OFF")
        for some in (arriving[:5], arriving[5:11], arriving[11:]):
            collect(Network(archive), some, about)
        for span, view in (("day", "daily_means"), ("hour", "hourly_means")):
            true = means([*sent[:-1], revised], span, about.rules().zone, 0.75)
            assert archive.rows(
                f"SELECT time, value FROM {view} WHERE taxon = 'total' AND coverage ORDER BY time"
            ) == [(mean.start.isoformat(), mean.total) for mean in true if mean.coverage]


def test_the_overview_puts_the_worst_first_and_every_link_leads_somewhere(network):
    now = datetime.now(UTC)
    fill_network(network.archive, now)
    odd = ODD_NAME.replace("/#", "?&")
    about = About(place=ODD_NAME, latitude=48, longitude=11.5, taxa=(Taxon("betula", ODD_NAME),))
    collect(network, card("a", range(30), station=odd), about)
    network.note_health(odd, Health(now, tape_left=3))
    network.retire(odd)
    assert [(each.station.name, each.state) for each in overview(network, now)] == [
        ("airfield", "silent"),
        ("valley", "failing"),
        ("forest", "needs care"),
        ("old-town", "needs care"),
        ("lakeside", "well"),
        (odd, "retired"),
    ]
    client = create_hub(str(network.archive.path)).test_client()
    waiting, seen = ["/"], set()
    while waiting:
        address = waiting.pop()
        if address in seen or re.search("day=.*station|station=(?!old|%3C)", address):
            continue
        seen.add(address)
        with client.get(address) as answer:
            assert (answer.status_code, b"<b>" in answer.data and "html" in answer.mimetype) == (
                200,
                False,
            ), address
            waiting += [a.replace("&amp;", "&") for a in re.findall('href="(/[^"#]*)', answer.text)]
    assert {"/compare", "/fleet", "/seasons?station=old-town"} <= seen
    lakeside = client.get("/bulletin.json").json[2]
    rows = list(csv.DictReader(client.get("/bulletin.csv").text.splitlines()))
    (birch,) = [r for r in rows if (r["station"], r["taxon"]) == ("lakeside", "betula")]
    assert {"value": float(birch["value"]), "level": birch["level"]} == lakeside["taxa"]["betula"]
    assert (
        json.loads(run("bulletin", network.archive.path, "--json").out.splitlines()[2]) == lakeside
    )
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    assert client.post("/retire", json={"name": "forest"}).status_code == 403


def days_of(values, start=START):
    return [Mean(start + timedelta(n), 1, v, {"betula": v}) for n, v in enumerate(values)]


def test_a_season_that_the_data_cut_off_says_so():
    quiet, season = [0] * 9, [3, 12, 30, 9, 50, 40, 11, 2]
    cases = (quiet + season + quiet, season + quiet, quiet + season, season)
    assert [next(seasons(days_of(v))).cut_off for v in cases] == ["no", "start", "end", "both"]
    edges = {
        definition: [(s.start.day, s.end.day) for s in seasons(days_of(cases[0]), definition)]
        for definition in ("98", "90", "clinical")
    }
    assert edges == {"98": [(21, 28)], "90": [(22, 27)], "clinical": [(22, 27)]}
    summer = days_of(cases[0], datetime(2026, 12, 20, tzinfo=UTC))
    assert [(s.year, s.cut_off) for s in seasons(summer, first_month=7)] == [(2026, "no")]


def test_export_takes_dates_and_several_stations_and_gives_intervals(network, tmp_path):
    collect(network, card("a", range(72), grains=2) + card("b", range(48), station="b"))
    day = ("--from", "2027-04-13", "--to", "2027-04-13")
    ran = run("export", network.archive.path, "--all-stations", "--intervals", *day)
    assert [row for row in ran.out.splitlines() if "betula" in row or "taxon" in row] == [
        "station,date,taxon,value,low,high,unit,coverage,factor",
        "b,2027-04-13,betula,5.0,3.2,7.4,per_m3,1.0,1.0",
        "roof-1,2027-04-13,betula,10.0,7.4,13.3,per_m3,1.0,1.0",
    ]
    run("export", network.archive.path, "--station", "b", "--seasons", "--out", tmp_path / "s.html")
    assert "at both ends" in (tmp_path / "s.html").read_text()


def test_export_takes_no_more_memory_for_more_months(network):
    collect(network, card("a", range(0, 24 * 400, 12), period_minutes=720))
    peaks = []
    for days in (70, 400):
        with open_series(network.archive.path, last=START.date() + timedelta(days - 1)) as (
            series,
        ):
            tracemalloc.start()
            assert sum(mean.total == 5 for mean in series.means("day")) == days
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_the_demos_station_joins_a_small_network(tmp_path, drawn_pack):
    shutil.copy(drawn_pack, tmp_path)
    ran = run("demo", "--network", "--hours", 1, "--state-dir", tmp_path, "--json")
    assert "Dashboard of the network: http" in ran.err
    rows = run("fleet", "status", "--json", cwd=tmp_path).lines
    assert (len(rows), rows[0]["state"]) == (6, "silent")
    assert [row["pack"] for row in rows if row["station"] == "demo"] == ["drawn-optical.pack"]
    with Archive(str(tmp_path / "collected.db")) as archive:
        assert archive.latest("demo").id == ran.lines[0]["id"]

import csv
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import ODD_NAME, START, measurement, run
from scipy.stats import chi2

from edgepollen.counting.concentration import concentration, poisson_interval, share_of_deposit
from edgepollen.counting.fields import Field, stretches
from edgepollen.counting.honey import Preparation, louveaux_class, spectrum
from edgepollen.counting.levels import load_levels
from edgepollen.counting.means import Mean, means
from edgepollen.counting.seasons import seasons
from edgepollen.counting.slide import Trap, periods, read_along
from edgepollen.records import Count, Taxon
from edgepollen.storage.archive import Archive


@given(st.integers(1, 200_000))
def test_the_poisson_interval_is_the_exact_one(count):
    assert poisson_interval(count) == pytest.approx(
        (chi2.ppf(0.025, 2 * count) / 2, chi2.ppf(0.975, 2 * count + 2) / 2), rel=1e-5
    )


def test_a_concentration_needs_the_air_and_the_share():
    assert concentration(41, 0.18, 1.0) == Count(41, 227.8, (163.5, 309.0))
    assert concentration(0, 0.18, 0.5) == Count(0, 0.0, (0.0, 41.0))
    assert concentration(41, 0.18, None) == concentration(41, None, 1.0) == Count(41, None, None)


def test_the_share_in_view_follows_from_the_jet():
    assert share_of_deposit(2.5, 3.7, 2.8) == 1
    assert share_of_deposit(4, 1, 2) == pytest.approx(2 / (4 * np.pi), rel=1e-3)


def test_a_gap_is_no_zero_and_too_many_give_no_mean():
    day = [measurement(n, None if n <= 6 else ["betula"] * 4) for n in range(1, 25)]
    (mean,) = means(day, "day", UTC, 0.75)
    assert (mean.coverage, mean.total, mean.taxa) == (
        0.75,
        20,
        {"betula": 20, "poaceae": 0, "unknown": 0},
    )
    assert means(day[:-1], "day", UTC, 0.75)[0].total is None
    assert [m.total for m in means(day[5:7], "hour", UTC, 0.75)] == [None, 20]


@pytest.mark.parametrize(
    ("midnight", "hours"),
    [(datetime(2027, 3, 27, 23, tzinfo=UTC), 23), (datetime(2027, 10, 30, 22, tzinfo=UTC), 25)],
)
def test_days_are_the_stations_own_when_the_clocks_change(midnight, hours):
    cycles = [
        measurement(n, ["betula"] * (1 + (n > hours)), start=midnight) for n in range(1, hours + 25)
    ]
    assert [
        (m.coverage, m.total) for m in means(cycles, "day", ZoneInfo("Europe/Berlin"), 1.0)
    ] == [(1, 5), (1, 10)]


def test_a_pump_that_rests_still_covers_its_period_and_an_unsure_time_covers_nothing():
    rested = [
        measurement(n, end=START + timedelta(hours=n - 0.75), period_minutes=60)
        for n in range(1, 25)
    ]
    assert means(rested, "day", UTC, 0.75)[0].coverage == 1
    assert means([measurement(1, clock="unsure")], "day", UTC, 0.01) == []


def test_levels_come_from_the_table(tmp_path):
    birch = Taxon("Betula", group="tree")
    assert [load_levels("nab").of(birch, v) for v in (None, 0, 14.9, 15, 90, 1500)] == [
        None,
        "none",
        "low",
        "moderate",
        "high",
        "very high",
    ]
    assert (
        load_levels("meteoswiss").of(birch, 70),
        load_levels("meteoswiss").of(Taxon("x", group="weed"), 70),
    ) == ("high", None)
    (tmp_path / "own.toml").write_text("[groups]\ntree = [1, 2, 3]")
    assert load_levels(str(tmp_path / "own.toml")).of(birch, 3) == "very high"


def test_a_season_spans_95_percent_of_the_year():
    days = [
        Mean(START + timedelta(n), 1, v, {"betula": v})
        for n, v in enumerate([1, 1, 8, 60, 0, 28, 1, 1])
        if n != 4
    ]
    (season,) = seasons(days)
    assert (season.start, season.peak, season.end, season.integral, season.missing_days) == (
        date(2027, 4, 14),
        date(2027, 4, 15),
        date(2027, 4, 17),
        100,
        1,
    )


def test_export_has_the_shape_that_aerobiology_reads(tmp_path):
    with Archive(str(tmp_path / "c.db"), create=True) as archive:
        archive.store(
            [
                (measurement(n, ["betula", "=" + ODD_NAME]), None)
                for n in [*range(1, 25), *range(49, 73)]
            ]
        )
    plain = run("export", tmp_path / "c.db", "--timezone", "UTC")
    assert plain.out.splitlines()[0] == f"date,'={ODD_NAME},betula,poaceae,unknown"
    ran = run("export", tmp_path / "c.db", "--timezone", "UTC", "--total")
    assert list(csv.reader(ran.out.splitlines())) == [
        ["date", "'=" + ODD_NAME, "betula", "poaceae", "unknown", "total"],
        ["2027-04-12", "5.0", "5.0", "0.0", "0.0", "10.0"],
        ["2027-04-13", *["NA"] * 5],
        ["2027-04-14", "5.0", "5.0", "0.0", "0.0", "10.0"],
    ]
    assert len(run("export", tmp_path / "c.db", "--hourly").out.splitlines()) == 73
    assert (
        run("export", tmp_path / "c.db", "--seasons", "--timezone", "UTC", "--json").lines[1]["end"]
        == "2027-04-14"
    )
    assert run("export", tmp_path / "c.db", "--station", "other").status == 2


def test_the_honey_example_of_the_docs():
    found = spectrum(
        Counter(brassica=276, quercus=100, tilia=120, salix=70, trifolium=14, unknown=20),
        {"quercus"},
    )
    assert (found.grains, found.nectarless, found.unknown, found.enough) == (600, 100, 20, True)
    rows = {s.taxon: (s.percent, s.nectar_percent, s.louveaux) for s in found.shares}
    assert rows == {
        "brassica": (46.0, 55.2, "predominant"),
        "tilia": (20.0, 24.0, "secondary"),
        "quercus": (16.7, None, None),
        "salix": (11.7, 14.0, "important minor"),
        "unknown": (3.3, 4.0, None),
        "trifolium": (2.3, 2.8, "minor"),
    }
    assert found.shares[0].nectar_ci95 == (50.8, 59.5)
    assert [louveaux_class(p) for p in (45, 16, 15.5, 3)] == [
        "secondary",
        "secondary",
        "important minor",
        "important minor",
    ]


def test_the_slide_example_of_the_docs():
    trap, grains = Trap(START), {span: Counter(betula=12) for span in range(12)}
    whole, half = (read_along(np.array([[0, end, 0.5]] * 4), trap) for end in (48, 24))
    (day,), hours = periods(whole, trap, 24, grains), periods(whole, trap, 2, grains)
    assert (day.air_m3, day.read_mm2, day.total) == (14.4, 96, Count(144, 70.0, (59.0, 82.4)))
    assert [span.total.per_m3 for span in hours] == [70.0] * 12
    assert [periods(half, trap, hours, {})[-1].total for hours in (24, 2)] == [None, None]


def test_half_a_day_read_from_end_to_end_has_a_mean_by_taxon():
    trap = Trap(START, hours=12)
    reading = read_along(np.array([[0, 24, 2.0]]), trap)
    (period,) = periods(reading, trap, 24, {0: Counter(betula=72)})
    assert period.taxa["betula"].per_m3 == 70.0


def test_the_preparation_example_of_the_docs():
    assert Preparation(10, 484).per_10_g(600, 12.1) == (24_000, 22_100, 26_000)


@pytest.mark.parametrize("step", [1000, 400, 50])
def test_round_fields_cover_the_area_of_their_discs(step):
    fields = [Field(n, (1000, 800), None, np.pi * 300**2 / 800_000) for n in range(10)]
    read = stretches(fields, np.arange(10) * step, 0)
    y, x = np.mgrid[-300:300:4, 0:10_000:4] + 2
    lit = np.any([np.hypot(x - 500 - n * step, y) < 300 for n in range(10)], axis=0)
    assert (read[:, 1] - read[:, 0]) @ read[:, 2] == pytest.approx(16 * lit.sum(), rel=0.01)

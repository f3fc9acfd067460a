import csv
from datetime import date, timedelta

import numpy as np
import pytest
from msgspec import structs
from scenes import ODD_NAME, START, measurement, run

from edgepollen.counting.comparison import agreement
from edgepollen.errors import SettingError
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.workflows.compare import apply_factors, compare_with_trap

NAMED = ("betula", "poaceae", "alnus+corylus", ODD_NAME)


@pytest.fixture
def home(tmp_path, rng):
    """The station sees half of the birch and all of the rest; its last taxon is noise."""
    rows = [f"date,Birch,Poaceae,Alnus,Corylus,{ODD_NAME},Ulmus,wind"]
    with Store(tmp_path / "state") as store:
        store.favour_speed()
        store.set_site(Site("roof-1", timezone="UTC"))
        for day in range(40):
            counts = rng.integers(1, 60, 4)
            m = measurement(day + 1, np.repeat(NAMED, counts).tolist(), named=NAMED)
            start = START + timedelta(day)
            store.measurements.write(structs.replace(m, start=start, end=start + timedelta(1)))
            birch, grass, catkins = counts[:3] * 5 * (2, 1, 1) * rng.lognormal(0, 0.1, 3)
            cells = birch, grass, catkins / 2, catkins / 2, rng.uniform(0, 99), 1, day % 7
            rows.append(f"{start:%Y-%m-%d}," + ",".join(f"{cell:.1f}" for cell in cells))
    (tmp_path / "trap.csv").write_text("\n".join(rows))
    return tmp_path


def test_compare_reports_each_taxon_and_applies_only_factors_that_hold(home):
    ran = run("compare", "state", "trap.csv", "--apply", "--json", cwd=home)
    found = {line["taxon"]: line for line in ran.lines[:-1]}
    low, high = found["betula"]["ci95"]
    assert 0.4 < low < 0.5 < high < 0.6
    assert found["betula"]["windy_ratio"] == pytest.approx(0.5, rel=0.1)
    assert found["alnus+corylus"]["ratio"] == pytest.approx(1, rel=0.06)
    assert found[ODD_NAME]["verdict"] == "does not follow the trap"
    factors = {f["taxon"]: f["factor"] for f in ran.lines[-1]["factors"]}
    assert factors["betula"] == pytest.approx(2, rel=0.06)
    assert not factors.keys() & {"total", ODD_NAME}
    page = (home / "compare.html").read_text()
    assert page.count("<circle") == 5 * 40
    assert "does not name Ulmus" in page
    assert ODD_NAME not in page
    exported = run("export", "state", "--json", cwd=home).lines[0]
    assert exported["factors"] == factors
    assert f"'betula' × {factors['betula']:g}" in run("export", "state", cwd=home).err
    rows = csv.DictReader(run("export", "state", "--intervals", cwd=home).out.splitlines())
    assert {float(row["factor"]) for row in rows if row["taxon"] == "betula"} == {factors["betula"]}


def test_a_second_comparison_sees_raw_amounts_and_its_factors_are_dated(home):
    with Store(home / "state") as store:
        first = compare_with_trap(store, home / "trap.csv")
        apply_factors(store, first)
        again = compare_with_trap(store, home / "trap.csv")
        assert again.agreements == first.agreements
        assert apply_factors(store, again) == []
        assert apply_factors(store, again, date(2027, 5, 1))[0].since.date() == date(2027, 5, 1)


def test_a_day_of_the_trap_may_begin_at_nine(tmp_path):
    (tmp_path / "trap.csv").write_text("date,total\n2027-04-12 09:00,5")
    with Store(tmp_path) as store:
        store.set_site(Site("roof-1", timezone="UTC"))
        for hour in range(1, 40):
            store.measurements.write(measurement(hour, ["betula"] * (1 if 9 < hour < 34 else 9)))
        assert compare_with_trap(store, tmp_path / "trap.csv").agreements[0].ratio == 1
        (tmp_path / "trap.csv").write_text("date,total\n2020-04-12,5")
        with pytest.raises(SettingError, match="none of its days"):
            compare_with_trap(store, tmp_path / "trap.csv")


def test_the_ratios_interval_covers_the_truth_in_a_peaked_season(rng):
    days, covered = np.arange(40), 0
    for _ in range(100):
        air = 200 * np.exp(-(((days - 20) / 7) ** 2))
        station, trap = (air * factor * rng.lognormal(0, 0.4, 40) for factor in (0.7, 1))
        low, high = agreement("betula", days, station, trap, days * np.nan).ci95
        covered += low <= 0.7 <= high
    assert covered >= 90

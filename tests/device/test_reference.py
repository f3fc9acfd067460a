"""A reference sample is all or nothing."""

import pytest
from scenes import simulated

from edgepollen.demo import open_demo
from edgepollen.station.station import Station
from edgepollen.storage.state import REFERENCE, ReferenceRequest
from edgepollen.storage.store import Store
from edgepollen.workflows.review import teach_from_labels


class PowerCutError(Exception):
    pass


def when(simulator, folder, step, act):
    """Do that, as the dashboard would, at the first moment at which the request is at `step`."""
    sleep = simulator.board.sleep

    def watching(seconds):
        sleep(seconds)
        with Store(folder / "state") as store:
            if store.state.get(REFERENCE).step == step:
                simulator.board.sleep = sleep
                act(store)

    simulator.board.sleep = watching


def test_it_teaches_the_running_station_and_never_counts_as_air(tmp_path):
    air = {"betula": 15, "ambrosia": 15}
    settings, simulator = simulated(tmp_path, lambda _: air, shape=(900, 1200))
    with Station(settings) as station:
        cycles = station.run(simulator.instrument(), 5)
        assert next(cycles).taxa == {}
        for taxon in air:
            station.store.state.set(REFERENCE, ReferenceRequest(taxon))
            sample = next(cycles)
            assert (sample.quality, sample.total) == ("reference", None)
            assert station.store.state.get(REFERENCE).step == "done"  # with it, and no later
            assert station.store.grains.label_counts()[taxon] > 12
        assert set(teach_from_labels(station.store)[0].examples) == set(air)
        assert {taxon for m in cycles for taxon in m.taxa} - {"unknown"} == set(air)


@pytest.mark.parametrize("mishap", ["restart", "cancel"])
def test_one_that_is_cut_short_leaves_nothing(tmp_path, mishap):
    def act(store):
        if mishap == "restart":
            raise PowerCutError
        store.state.set(REFERENCE, None)

    settings, simulator = simulated(tmp_path, lambda _: {}, dust=10)
    when(simulator, tmp_path, "shake", act)
    with Station(settings) as station:
        station.store.state.set(REFERENCE, ReferenceRequest("betula"))
        try:
            (cancelled,) = station.run(simulator.instrument(), 1)
            assert (cancelled.end - cancelled.start).total_seconds() < 30
        except PowerCutError:
            pass
    with Station(settings) as station:
        (m,) = station.run(simulator.instrument(), 1)
        request = station.store.state.get(REFERENCE)
        assert (m.total.count, station.store.grains.label_counts()) == (0, {})
    assert simulator.deposited["betula"] > 5
    assert ("cut short" in request.result) if mishap == "restart" else request is None


def test_a_simulated_station_says_which_plants_it_has(tmp_path):
    settings, simulator = simulated(tmp_path, shape=(300, 400))
    with Station(settings) as station:
        station.store.state.set(REFERENCE, ReferenceRequest("quercus"))
        list(station.run(simulator.instrument(), 1))
        assert "has only betula" in station.store.state.get(REFERENCE).result
        assert station.store.grains.label_counts() == {}


def test_the_demo_goes_on_behind_its_dashboard(tmp_path, dry_pack):
    (tmp_path / "drawn-optical.pack").symlink_to(dry_pack)
    pauses = []
    with open_demo("optical", 0, None, tmp_path) as demo, Store(tmp_path) as store:
        store.state.set(REFERENCE, ReferenceRequest("poaceae"))
        cycles = demo.carry_on(pauses.append)
        assert next(cycles).quality == "reference"
        cycles.close()
        assert (store.grains.label_counts()["poaceae"] > 30, len(pauses)) == (True, 12)

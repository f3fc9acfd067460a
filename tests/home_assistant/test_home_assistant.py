"""Against a real Home Assistant and Mosquitto. `make home-assistant` installs the first."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from scenes import ROOT, measurement, station_file, until
from servers import Mosquitto

from edgepollen.config import load_settings
from edgepollen.mqtt.embedded import free_port
from edgepollen.mqtt.publisher import Publisher
from edgepollen.records import Health, Taxon
from edgepollen.storage.state import HEALTH, Site
from edgepollen.storage.store import Store

TAXA = (
    Taxon("betula", "Birch", "tree"),
    Taxon("poaceae", "Grass", "grass"),
    Taxon("olea", "Olive"),
)


@pytest.fixture
def broker(tmp_path):
    yield (server := Mosquitto(tmp_path).start())
    server.stop()


@pytest.fixture
def ask(broker, tmp_path):
    (blueprints := tmp_path / "home/blueprints/automation").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/pollen-is-high.yaml", blueprints)
    (tmp_path / "home/configuration.yaml").touch()
    python, driver = ROOT / ".venv-home-assistant/bin/python", Path(__file__).with_name("driver.py")
    command = [python, driver, tmp_path / "home", str(free_port()), str(broker.port)]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):

        def ask(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, (tmp_path / "log").read_text()
            return json.loads(line)

        yield ask
        process.kill()
    assert "homeassistant.components.mqtt" not in (tmp_path / "log").read_text()


def test_a_stations_life_as_home_assistant_sees_it(ask, broker, tmp_path):
    now, folder = datetime.now(UTC).replace(microsecond=0), tmp_path / "state"

    def publisher(name="roof"):
        mqtt = {"mqtt__host": "127.0.0.1", "mqtt__port": broker.port}
        path = station_file(tmp_path, station__name=name, station__levels="meteoswiss", **mqtt)
        return Publisher(load_settings(path), folder)

    def shows(**wanted):
        def seen():
            states = {key.split(".roof_")[-1]: state for key, state in ask()["states"].items()}
            return {key: states.get(key) for key in wanted}

        try:
            until(lambda: seen() == wanted)
        except AssertionError:
            assert seen() == wanted

    def cycle(sequence, grains):
        taxa = None if grains is None else ["betula"] * grains
        store.measurements.write(measurement(sequence, taxa, "roof", now - timedelta(hours=27)))

    with Store(folder) as store:
        store.set_site(Site("roof", timezone="UTC", taxa=TAXA))
        store.state.set(HEALTH, Health(now, tape_left=500))
        for sequence in range(1, 25):
            cycle(sequence, 4)
        ask()
        with publisher() as running:
            shows(birch_24_h="20.0", birch_level="moderate", grass_level="none", problem="off")
            shows(birch="20.0", grass="0", olive="unknown", olive_24_h="unknown")
            blueprint = {
                "path": "pollen-is-high.yaml",
                "input": {"sensor": "sensor.roof_birch_level"},
            }
            ask(automation={"alias": "Birch", "use_blueprint": blueprint})

            cycle(25, 292)
            running.wake()
            shows(birch_24_h="80.0", birch_level="high")
            assert until(lambda: ask()["told"]) == ["roof Birch level is high."]

            cycle(26, 4)
            cycle(27, None)
            store.set_site(Site("roof", timezone="UTC", taxa=TAXA[:2]))
            running.wake()
            shows(birch="unknown", birch_level="high", quality="fog", problem="on", olive=None)
            running.farewell = "asleep"
        ask(reload=True)
        shows(birch_level="high", problem="on")
        assert len(ask()["told"]) == 1

        with publisher():  # it leaves as `offline`, which is its last will too
            pass
        shows(birch_level="unavailable")
        ask(reload=True)
        with publisher() as running:
            shows(birch_level="high")
            store.state.set(HEALTH, Health(now - timedelta(hours=5)))  # it dies in its sleep
            running.farewell = "asleep"
        shows(birch_level="unavailable")
        ask(reload=True)
        with pytest.raises(AssertionError):
            until(lambda: ask()["states"]["sensor.roof_birch_level"] != "unavailable", 3)

        with publisher("garden"):
            until(lambda: ask()["devices"] == ["garden"])

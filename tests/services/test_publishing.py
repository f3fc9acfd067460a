import json
import random
import subprocess
import time

import pytest
import trustme
from scenes import EDGEPOLLEN, measurement, replay_frames, run, simulated, station_file, until

from edgepollen.config import MqttSettings, load_settings
from edgepollen.mqtt import link
from edgepollen.mqtt.publisher import Publisher
from edgepollen.station.station import Station
from edgepollen.storage.store import Store


def on(heard, leaf):
    return [json.loads(m.payload) for m in heard if m.topic.endswith(f"/{leaf}")]


def backlog(folder):
    with Store(folder / "state") as store:
        return store.outbox.backlog()


def at(broker):
    return {"mqtt__host": "127.0.0.1", "mqtt__port": broker.port}


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_station_publishes_its_topics_and_its_sensors(broker, tmp_path, rng, protocol):
    replay_frames(tmp_path, [3, 1], rng)
    with broker.start().listening() as heard:
        printed = run(
            "run", station_file(tmp_path, **at(broker), mqtt__protocol=protocol), "--json"
        ).lines
    assert on(heard, "measurement") == printed
    assert [m.payload for m in heard if m.topic.endswith("/status")] == [b"online", b"offline"]
    with broker.listening() as retained:
        pass
    assert sorted(m.topic.rsplit("/")[-1] for m in retained) == [
        "about",
        "config",
        "daily",
        "health",
        "latest",
        "status",
    ]
    assert (on(retained, "latest"), on(retained, "health")[0]["backlog"]) == (printed[-1:], 0)


def test_thirty_days_without_a_broker_arrive_later_in_order(broker, tmp_path):
    with Store(tmp_path / "state") as store, store.transaction():
        for sequence in range(1, 721):
            store.measurements.write(measurement(sequence, simulated=True))
    settings, simulator = simulated(tmp_path, **at(broker))
    with Station(settings) as station:
        next(station.run(simulator.instrument(), 1))
    assert backlog(tmp_path) == 721
    with broker.start().listening() as heard:
        run("resend", tmp_path / "station.toml", "--from", 5, "--to", 5)
    assert [m["sequence"] for m in on(heard, "measurement")] == [*range(1, 722), 5]
    assert [m["sequence"] for m in on(heard, "latest")] == [721]


def test_a_running_station_finds_the_broker_sends_revisions_and_answers_home_assistant(
    broker, tmp_path
):
    settings, simulator = simulated(tmp_path, **at(broker))
    with Station(settings) as station:
        first, _ = station.run(simulator.instrument(), 2)
        broker.start()
        until(lambda: not backlog(tmp_path))
        with (
            broker.listening() as heard,
            link.Link(MqttSettings("127.0.0.1", broker.port)) as other,
        ):
            station.store.corrections.label([1], "betula")
            other.confirm(other.send("homeassistant/status", "online"), "")
            until(lambda: len(on(heard, "config")) == 2 and on(heard, "measurement"))
    assert [(m["id"], m["revision"]) for m in on(heard, "measurement")] == [(first.id, 1)]
    assert {m["sequence"] for m in on(heard, "latest")} == {2}


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_what_the_broker_denies_stays_in_the_outbox(
    broker, tmp_path, monkeypatch, caplog, protocol
):
    monkeypatch.setattr(link, "PATIENCE_S", 2)
    settings = load_settings(station_file(tmp_path, **at(broker), mqtt__protocol=protocol))
    with Store(tmp_path / "state") as store:
        store.measurements.write(measurement(1))
    for acl, left in (
        ("topic read #\ntopic write edgepollen/+/status\n", 1),
        ("topic readwrite edgepollen/roof-1/#\n", 0),
    ):
        broker.start(acl=acl)
        with Publisher(settings, tmp_path / "state"):
            pass
        assert backlog(tmp_path) == left
    assert "edgepollen/roof-1/measurement" in caplog.text


def test_tls_verifies_both_ways_and_no_secret_is_logged(broker, tmp_path, rng):
    authority, stranger = trustme.CA(), trustme.CA()
    for name, blob in {
        "ca": authority.cert_pem,
        "other": stranger.cert_pem,
        "broker": authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "station": authority.issue_cert("roof-1").private_key_and_cert_chain_pem,
    }.items():
        blob.write_to_path(tmp_path / f"{name}.pem")
    subprocess.run(
        ["mosquitto_passwd", "-b", "-c", tmp_path / "users", "roof", "hunter2 right"], check=True
    )
    files = {
        "cafile": "ca.pem",
        "certfile": "broker.pem",
        "keyfile": "broker.pem",
        "password_file": "users",
    }
    broker.start(
        *(f"{key} {tmp_path / name}" for key, name in files.items()),
        "require_certificate true",
        "allow_anonymous false",
    )
    replay_frames(tmp_path, [1], rng)
    right = at(broker) | {
        "mqtt__ca_file": "ca.pem",
        "mqtt__cert_file": "station.pem",
        "mqtt__username": "roof",
        "mqtt__password": "hunter2 right",
    }
    for wrong in (
        {"mqtt__ca_file": "other.pem"},
        {"mqtt__host": "localhost"},
        {"mqtt__cert_file": None},
        {"mqtt__password": "hunter2 wrong"},
        {},
    ):
        ran = run("run", station_file(tmp_path, **right | wrong))
        assert (backlog(tmp_path), "hunter2" in ran.out + ran.err) == (len(wrong), False)
    assert {"check": "broker", "ok": True}.items() <= run(
        "doctor", tmp_path / "station.toml", "--json"
    ).lines[-1].items()


def test_a_killed_station_leaves_its_last_will(broker, tmp_path):
    path = station_file(tmp_path, **at(broker), camera__source="simulated")
    with (
        broker.start().listening("edgepollen/+/status") as heard,
        subprocess.Popen([*EDGEPOLLEN, "run", path]) as process,
    ):
        until(lambda: heard)
        process.kill()
        until(lambda: len(heard) == 2)
    assert [m.payload for m in heard] == [b"online", b"offline"]


def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(broker, tmp_path, rng, long):
    chance, printed = random.Random(1), []
    with broker.start().listening("edgepollen/+/measurement") as heard:
        expected = {}
        for folder in (tmp_path / str(n) for n in range(20 if long else 2)):
            replay_frames(folder, [1, 1, 0, 1] * 6, rng)
            calm = run("run", station_file(folder, station__state_dir="calm"), "--json").lines
            expected[folder.name] = [m["total"]["count"] for m in calm]
            path = station_file(folder, **at(broker), station__name=folder.name)
            for _ in range(10):
                with subprocess.Popen(
                    [*EDGEPOLLEN, "run", path, "--json"],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                ) as process:
                    if chance.random() < 0.8:
                        process.stderr.readline()  # LiteRT's greeting: the database is open
                    time.sleep(chance.uniform(0, 0.15))
                    process.kill()
                    printed += [json.loads(line) for line in process.stdout if line.endswith(b"\n")]
            printed += run("run", path, "--json").lines
    received = {m["id"]: m for m in on(heard, "measurement")}
    assert all(received[m["id"]] == m for m in printed)
    for station, counts in expected.items():
        assert [
            (m["sequence"], m["total"]["count"])
            for m in received.values()
            if m["station"] == station
        ] == list(enumerate(counts, 1))

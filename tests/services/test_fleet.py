"""The hub's commands, through a real broker and a real collector."""

import collections
import contextlib
import hashlib
import json
import subprocess
import sys
import threading
import uuid
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from scenes import measurement, run, simulated, station_file, until

from edgepollen.config import MqttSettings, load_settings
from edgepollen.mqtt import collector, link, publisher
from edgepollen.mqtt.commands import PART_BYTES, Command, HubKey, Resend, UsePack, part_topics
from edgepollen.mqtt.link import Link, topic
from edgepollen.station.fleet import Fleet
from edgepollen.station.station import Station
from edgepollen.storage.archive import Archive
from edgepollen.storage.commands import CommandStore
from edgepollen.storage.identity import station_id
from edgepollen.storage.network import Network
from edgepollen.storage.state import RECEIVED, Site
from edgepollen.storage.store import Store
from edgepollen.workflows.fleet import Dispatch, answers


@pytest.fixture
def key(tmp_path):
    return HubKey.load(tmp_path / "hub.key", create=True)


@pytest.fixture
def obeying(broker, key, monkeypatch):
    """The settings that a station needs for it."""
    monkeypatch.setattr(publisher, "_POLL_S", 0.3)
    monkeypatch.setattr(collector, "_QUIET_S", 0.3)
    return {
        "mqtt__host": "127.0.0.1",
        "mqtt__port": broker.start().port,
        "mqtt__hub_key": key.public,
    }


@pytest.fixture
def hub(broker, obeying, key, tmp_path):
    """The database of a running collector."""
    url = str(tmp_path / "collected.db")
    running = collector.Collector(MqttSettings("127.0.0.1", broker.port), url, key=key)
    collections.deque(running.run(0.01), 0)  # from now on the broker keeps its messages
    (thread := threading.Thread(target=collections.deque, args=(running.run(), 0))).start()
    with Archive(url) as archive:
        yield archive
    running.leaving.set()
    thread.join()


def awake(tmp_path, **changes):
    settings = load_settings(station_file(tmp_path, **changes))
    return publisher.Publisher(settings, tmp_path / "state", Fleet(settings).obey)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state") as store:
        store.set_site(Site("roof-1"))
        for sequence in range(1, 7):
            store.measurements.write(measurement(sequence))
        store.database.rows("DELETE FROM outbox")
        yield store


def command(store, task, age=timedelta(), **changes):
    issued = datetime.now(UTC) - age
    fields = {"station": "roof-1", "station_id": station_id(store.folder)} | changes
    return Command(
        uuid.uuid4().hex, issued=issued, expires=issued + timedelta(7), task=task, **fields
    )


def retain(broker, messages):
    with Link(MqttSettings("127.0.0.1", broker.port)) as hub:
        for where, payload in messages.items():
            hub.retain(where, payload)


def heard_on(heard, leaf):
    return [json.loads(m.payload) for m in heard if m.topic == topic("roof-1", leaf)]


def test_a_sleeping_station_gets_a_pack_factors_and_a_doctor(
    hub, obeying, key, broker, tmp_path, drawn_pack
):
    settings, simulator = simulated(tmp_path, **obeying)
    with Station(settings) as station:
        assert next(station.run(simulator.instrument(), 1)).named == ()
    until(lambda: (s := Network(hub).get("roof-1")) and s.status == "offline" and s.summary.latest)
    ran = run("fleet", "pack", drawn_pack, "--all", "--wait", 0, "--json", cwd=tmp_path)
    dispatch = Dispatch(hub, key, ["roof-1"])
    later = [*dispatch.factors(["total=1,5"]), *dispatch.doctor()]
    sent = [CommandStore(hub).get(ran.lines[0]["id"]), *later]
    until(lambda: all(c.relayed == "held" for c in CommandStore(hub).newest(9)))

    with Station(settings) as station:
        assert [c.outcome for c in answers(hub, sent[:2], 60)] == ["done", "done"]
        until(lambda: station._fleet._checkup_wanted)
        (m,) = station.run(simulator.instrument(), 1)
    assert ("betula" in m.named, m.factors) == (True, {"total": 1.5})
    (doctor,) = answers(hub, sent[2:], 60)
    assert "ok models: " in doctor.detail
    until(lambda: Network(hub).get("roof-1").about.pack == "drawn-optical.pack")
    until(lambda: all(c.relayed == "cleared" for c in CommandStore(hub).newest(9)))
    with broker.listening() as retained:
        pass
    assert not [m.topic for m in retained if "command" in m.topic or "packs" in m.topic]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_holes_are_filled_unasked(hub, obeying, store, tmp_path, protocol):
    for sequence in (1, 4, 6):
        store.outbox.queue_again(sequence, sequence)
    with awake(tmp_path, **obeying, mqtt__protocol=protocol):
        until(lambda: hub.rows("SELECT count(*) FROM measurements") == [(6,)])
    until(lambda: not Network(hub).get("roof-1").summary.holes)
    assert [(c.subject, c.outcome) for c in CommandStore(hub).newest(9)] == [
        ("2 to 3, 5 to 5", "done")
    ]


def test_only_a_fresh_command_of_the_hub_to_this_station_is_obeyed_and_only_once(
    broker, obeying, key, store, tmp_path, caplog
):
    def resend(number, **changes):
        return command(store, Resend([(number, number)]), **changes)

    good, old = resend(1), resend(2, age=timedelta(8))
    messages = [
        key.signed(good),
        key.signed(old),
        HubKey.load(tmp_path / "other.key", create=True).signed(resend(3)),
        key.signed(resend(1)).replace(b"[[1,1]]", b"[[4,4]]"),
        msgspec.json.encode(resend(4)),
        key.signed(resend(5, station="garden")),
        key.signed(resend(5, station_id="an-earlier-card")),
        key.signed(resend(6)) + b" " * 200_000,
        b"\xff",
        key.signed(resend(6, age=timedelta(-1))),
    ]
    retain(broker, {topic("roof-1", f"command/{n}"): m for n, m in enumerate(messages)})
    with broker.listening("edgepollen/#") as heard:
        with awake(tmp_path, **obeying | {"mqtt__hub_key": None}):
            pass
        assert (heard_on(heard, "answer"), store.outbox.backlog(), caplog.text) == ([], 0, "")
        for _ in range(2):  # the second time, each is a replay
            with awake(tmp_path, **obeying):
                pass
    assert [m["sequence"] for m in heard_on(heard, "measurement")] == [1]
    outcomes = [(a["id"], a["outcome"]) for a in heard_on(heard, "answer")]
    assert outcomes == [(old.id, "expired"), (good.id, "done")] * 2
    assert caplog.text.count("refused a command") == 14


def pack_messages(store, key, content, **changes):
    task = UsePack("valley.pack", hashlib.sha256(content).hexdigest(), len(content))
    parts = {
        where: content[n * PART_BYTES : (n + 1) * PART_BYTES]
        for n, where in enumerate(part_topics(task.digest, task.size))
    }
    return {topic("roof-1", "command/pack"): key.signed(command(store, task, **changes))}, parts


def test_a_pack_that_is_half_there_altered_or_no_pack_changes_nothing(
    broker, obeying, key, store, tmp_path, drawn_pack, monkeypatch
):
    monkeypatch.setattr(link, "PATIENCE_S", 3)
    with open(drawn_pack, "rb") as file:
        content = file.read()

    def wake(*messages):
        for each in messages:
            retain(broker, each)
        with broker.listening("edgepollen/+/answer") as heard, awake(tmp_path, **obeying):
            pass
        (answer,) = heard_on(heard, "answer")
        return answer["outcome"], answer["detail"], bool(store.state.get(RECEIVED))

    order, parts = pack_messages(store, key, content)
    *most, (last, part) = parts.items()
    half = f"{len(most)} of the pack's {len(parts)} parts have come"
    assert wake(order, dict(most)) == (None, half, False)
    altered = "the pack that came is not the one that the hub signed"
    assert wake({last: part[::-1]}) == ("failed", altered, False)
    outcome, detail, changed = wake(*pack_messages(store, key, b"no pack"))
    assert (outcome, "The old pack stays" in detail, changed) == ("failed", True, False)
    assert wake(*pack_messages(store, key, content))[::2] == ("done", True)
    assert wake(pack_messages(store, key, content, age=timedelta(1))[0])[0] == "refused"


KILLED = """import os, sys
from edgepollen.config import load_settings
from edgepollen.mqtt.publisher import Publisher
from edgepollen.station.fleet import Fleet
from edgepollen.storage import ledger, store
from pathlib import Path
victim = {"in the commit": (store.Store, "set_site"), "after it": (ledger.Ledger, "add")}
setattr(*victim[sys.argv[2]], lambda *_: os.kill(os.getpid(), 9))
settings = load_settings(Path(sys.argv[1]))
with Publisher(settings, settings.station.state_dir, Fleet(settings).obey):
    pass
"""


def test_a_kill_during_the_change_leaves_one_whole_pack_and_the_command_is_finished_later(
    broker, obeying, key, store, tmp_path, drawn_pack
):
    with open(drawn_pack, "rb") as file:
        order, parts = pack_messages(store, key, file.read())
    retain(broker, parts | order)
    for when, in_use in (("in the commit", ""), ("after it", "valley.pack")):
        path = station_file(tmp_path, **obeying)
        assert subprocess.run([sys.executable, "-c", KILLED, path, when]).returncode == -9
        assert (store.site.in_use, bool(store.state.get(RECEIVED))) == (in_use, bool(in_use))
    with contextlib.ExitStack() as held:
        heard = held.enter_context(broker.listening("edgepollen/+/answer"))
        held.enter_context(awake(tmp_path, **obeying))
    assert [answer["outcome"] for answer in heard_on(heard, "answer")] == ["done"]


def test_a_renamed_station_leaves_no_ghost(hub, broker, obeying, store, tmp_path):
    store.outbox.queue_again(1, 6)
    with awake(tmp_path, **obeying):
        until(lambda: (station := Network(hub).get("roof-1")) and station.summary.latest)
    with awake(tmp_path, **obeying, station__name="garden"):
        until(
            lambda: (
                [(s.name, bool(s.summary.latest)) for s in Network(hub).all()] == [("garden", True)]
            )
        )
    with broker.listening() as retained:
        pass
    assert [json.loads(m.payload)["device"]["name"] for m in retained if "config" in m.topic] == [
        "garden"
    ]
    assert not [m.topic for m in retained if "roof-1" in m.topic]

import contextlib
import re
import subprocess

import msgspec
import pytest
from scenes import EDGEPOLLEN, ODD_NAME, ROOT, measurement, run, station_file, until
from servers import postgresql

from edgepollen.config import MqttSettings
from edgepollen.mqtt.link import Link, topic
from edgepollen.storage.archive import EARLIEST, LATEST, Archive
from edgepollen.storage.identity import station_id
from edgepollen.storage.network import About, Network
from edgepollen.storage.store import Store
from edgepollen.web.app import create_hub


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with (
        postgresql()
        if request.param == "postgresql"
        else contextlib.nullcontext(f"sqlite:///{tmp_path}/c.db") as url
    ):
        yield url


def publish(broker, messages):
    with Link(MqttSettings("127.0.0.1", broker.port)) as link:
        for m in messages:
            where, payload = (
                (topic("roof-1", "measurement"), m)
                if isinstance(m, bytes)
                else (topic(m.station, "measurement"), msgspec.json.encode(m))
            )
            link.confirm(link.send(where, payload), "")


def drain(broker, url, *more):
    return run(
        "collect", "--broker", broker.address, "--db", url, "--until-quiet", 1, "--json", *more
    )


def test_each_measurement_is_kept_once_at_its_highest_revision_and_holes_get_filled(
    broker, url, tmp_path
):
    drain(broker.start(), url)
    mended = measurement(1, [ODD_NAME, "'); DROP TABLE measurements; --\0"], revision=2)
    junk = [
        b"{",
        b"\xff\xfe",
        b"[" * 100_000,
        b" " * 260_000,
        msgspec.json.encode(measurement(2, station="other")),
        msgspec.json.encode(measurement(2, schema=2)),
    ]
    publish(
        broker,
        [measurement(1), mended, *junk, measurement(1, revision=1), measurement(4), measurement(4)],
    )
    broker.start()  # what it keeps for an absent collector outlasts its restart
    ran = drain(broker, url)
    assert (ran.lines[-1], ran.err.count("skipped")) == (
        {"station": "roof-1", "missing": [2, 3]},
        len(junk),
    )

    with Store(tmp_path / "state") as store:
        for sequence in range(1, 5):
            store.measurements.write(measurement(sequence))
        store.database.rows("DELETE FROM outbox")
    assert (
        run(
            "resend",
            station_file(tmp_path, mqtt__host="127.0.0.1", mqtt__port=broker.port),
            "--from",
            2,
            "--to",
            3,
        ).status
        == 0
    )
    assert drain(broker, url).lines == [{"received": 2}]
    with Archive(url) as archive:
        assert archive.between("roof-1", EARLIEST, LATEST) == [
            mended,
            *(measurement(n, station_id=station_id(tmp_path / "state")) for n in (2, 3)),
            measurement(4),
        ]
    assert len(run("export", url, "--hourly", "--json").lines) == 4


def test_a_thousand_stations_into_two_collectors_one_of_them_killed(broker, url):
    broker.start()
    options = [("--group", "all", "--name", name) for name in "ab"]
    for each in options:
        drain(broker, url, *each)
    publish(
        broker,
        (
            measurement(hour, station=f"s{number}")
            for number in range(1000)
            for hour in range(1, 25)
        ),
    )

    def rows():
        with Archive(url) as archive:
            return archive.rows("SELECT count(*), count(DISTINCT id) FROM measurements")[0]

    command = [
        *EDGEPOLLEN,
        "collect",
        "--broker",
        broker.address,
        "--db",
        url,
        "--until-quiet",
        "3",
    ]
    with subprocess.Popen([*command, *options[0]]) as first:
        until(lambda: rows()[0])
        first.kill()
    assert rows()[0] <= 12_000
    with subprocess.Popen([*command, *options[0]]), subprocess.Popen([*command, *options[1]]):
        pass
    assert rows() == (24_000, 24_000)


def test_the_views_give_means_to_other_programs_and_a_twin_can_be_renamed(url):
    odd = [measurement(n, ["betula", "a\0'b"], station_id="a") for n in range(1, 25)]
    twin = [measurement(n, id=f"b{n}", station_id="b") for n in range(1, 25)]
    with Archive(url, create=True) as archive:
        archive.store([(m, msgspec.json.encode(m)) for m in odd + twin])
        network = Network(archive)
        network.settle()
        about = About("a", {"roof-1": odd[-1].start}, timezone="UTC", version="test")
        network.note_about("garden", about)
        network.settle()
        query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/network.md").read_text(), re.DOTALL)[1]
        query = re.sub(r"\$__timeFilter\(\w+\)", "true", query).replace("roof-1", "garden")
        assert [row[1:] for row in archive.rows(query)] == [("betula", 5.0)] * 24
        daily = "SELECT taxon, value, coverage FROM daily_means WHERE station = ? AND value > 0"
        assert sorted(archive.rows(daily, "garden")) == [
            ("a\ufffd'b", 5, 1),
            ("betula", 5, 1),
            ("total", 10, 1),
        ]
    client = create_hub(url).test_client()
    for page in ("/", "/station?station=garden", "/compare", "/bulletin?day=2027-04-12", "/fleet"):
        assert client.get(page).status_code == 200, page

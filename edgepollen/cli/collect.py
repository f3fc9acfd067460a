"""`edgepollen collect`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from edgepollen.mqtt.collector import Collector, findings
from edgepollen.mqtt.commands import HubKey
from edgepollen.storage.archive import Archive
from edgepollen.storage.network import Network
from edgepollen.terminal.options import FILE, POSITIVE, broker_from
from edgepollen.terminal.output import emit, json_option, say


@click.command()
@click.option("--broker", metavar="HOST:PORT", default="localhost:1883", show_default=True)
@click.option(
    "--db",
    metavar="URL",
    default="collected.db",
    show_default=True,
    help="A file, sqlite:///FILE or postgresql://USER@HOST/NAME.",
)
@click.option("--group", help="Collectors of one group share the load.")
@click.option(
    "--name",
    help=(
        "Under which the broker keeps its session; each collector needs its own.  [default: from"
        " this computer and --db]"
    ),
)
@click.option(
    "--until-quiet",
    metavar="SECONDS",
    type=POSITIVE,
    help="End once nothing has come for this long.",
)
@click.option("--holes", is_flag=True, help="Only report the holes and twins in the database.")
@click.option("--key", type=FILE, help="The hub's key. With it, stations are asked to fill holes.")
@click.option("--username", help="The password is read from EDGEPOLLEN_MQTT_PASSWORD.")
@click.option("--protocol", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
@click.option("--tls", is_flag=True, help="Encrypt, and verify the broker.")
@click.option("--ca-file", type=FILE, help="The certificate of a private authority.")
@click.option("--cert-file", type=FILE, help="This collector's certificate.")
@click.option("--key-file", type=FILE, help="That certificate's key.")
@json_option
def collect(
    broker: str,
    db: str,
    group: str | None,
    name: str | None,
    until_quiet: float | None,
    holes: bool,
    key: Path | None,
    as_json: bool,
    **mqtt: Any,
) -> None:
    """Store the measurements of any number of stations."""
    events: Iterable[object]
    if holes:
        with Archive(db) as archive:
            archive.must_be_a_collectors()
            network = Network(archive)
            network.settle()
            events = findings(network.all())
    else:
        password = os.environ.get("EDGEPOLLEN_MQTT_PASSWORD")
        settings = broker_from(broker, password=password, **mqtt)
        hub_key = HubKey.load(key) if key else None
        events = Collector(settings, db, name, group, hub_key).run(until_quiet)
    for event in events:
        emit(event) if as_json else say(event)

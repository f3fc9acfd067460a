"""Subscribes to every station, and acknowledges a measurement only once it is committed."""

import logging
import time
from collections.abc import Iterator

from paho.mqtt.client import MQTTMessage

from edgepollen.config import MqttSettings
from edgepollen.errors import BrokerError, StorageError
from edgepollen.records import Measurement
from edgepollen.storage.archive import Archive
from edgepollen.storage.measurements import decode_measurement

from .link import Link, topic

MOST_PAYLOAD_BYTES = 256_000
_BATCH = 500
log = logging.getLogger(__name__)


def _checked(message: MQTTMessage) -> Measurement | None:
    try:
        if len(message.payload) > MOST_PAYLOAD_BYTES:
            raise ValueError(f"over the limit of {MOST_PAYLOAD_BYTES} bytes")
        message.payload.decode()
        m = decode_measurement(message.payload)
        if message.topic != topic(m.station, "measurement"):
            raise ValueError("it names another station")
        if not (m.start.year >= 1970 and m.end.year < 2200 and 0 <= (m.end - m.start).days < 366):
            raise ValueError("its start and end make no cycle")
    except (ValueError, RecursionError) as error:
        log.warning("skipped a message on %r: %.200r", message.topic, str(error))
        return None
    return m


def _batches(link: Link, archive: Archive) -> Iterator[int]:
    while True:
        link.listen(1.0)
        heard = 0
        while heard < len(link.inbox) < _BATCH:  # one commit for all that has already arrived
            heard = len(link.inbox)
            link.listen(0)
        messages, link.inbox = link.inbox, []
        good = [(m, bytes(message.payload)) for message in messages if (m := _checked(message))]
        if good:
            archive.store(good)
        for message in messages:
            link.client.ack(message.mid, message.qos)
        yield len(good)


def collect(
    settings: MqttSettings, url: str, name: str, group: str | None
) -> Iterator[tuple[int, Archive]]:
    """Collect for ever. After each commit and each quiet second, yields how many were stored."""
    everyone = topic("+", "measurement")
    Archive(url, create=True).close()  # a wrong URL stops the start; a later outage does not
    complaint = ""
    while True:
        try:
            with Archive(url) as archive, Link(settings, name, lasting=True) as link:
                link.subscribe(f"$share/{group}/{everyone}" if group else everyone)
                log.info("collecting as %s", name)
                complaint = ""
                for stored in _batches(link, archive):
                    yield stored, archive
        except (BrokerError, StorageError) as error:
            if complaint != (complaint := str(error)):
                log.warning("%s; trying again", error)
            time.sleep(2)

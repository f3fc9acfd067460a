"""Carries the outbox to the broker, in a thread of its own: no cycle ever waits for the network."""

import contextlib
import hashlib
import logging
import threading
import time
from pathlib import Path
from typing import Self

import msgspec

from edgepollen.config import Settings
from edgepollen.errors import BrokerError, StorageError
from edgepollen.storage.outbox import Outbox
from edgepollen.storage.state import HEALTH
from edgepollen.storage.store import Store

from .home_assistant import BIRTH_TOPIC, discovery
from .link import Link, RefusedError, tls_context, topic

_BATCH = 20
_POLL_S = 5.0  # between reads of the outbox, which the dashboard and `resend` fill too
_LONGEST_PAUSE_S = 60.0
log = logging.getLogger(__name__)


def _deliver(link: Link, outbox: Outbox, station: str) -> None:
    """Empty the outbox, in order. A measurement leaves it only when the broker has accepted it."""
    where = topic(station, "measurement")
    while waiting := outbox.waiting(_BATCH):
        payloads = [
            msgspec.json.encode(msgspec.structs.replace(m, station=station)) for _, m in waiting
        ]
        numbers, accepted = [link.send(where, payload) for payload in payloads], []
        try:
            for (position, _), number, payload in zip(waiting, numbers, payloads, strict=True):
                link.confirm(number, f"a message on {where}")
                if not link.five:  # MQTT 3.1.1 acknowledges what it denies; only an echo is proof
                    link.wait(
                        lambda payload=payload: any(m.payload == payload for m in link.inbox),  # type: ignore[misc]
                        f"a message on {where}; with MQTT 3.1.1 the station must be allowed to"
                        " write and read it",
                    )
                accepted.append(position)
        finally:
            outbox.delivered(accepted)
        link.inbox[:] = [message for message in link.inbox if message.topic == BIRTH_TOPIC]


class Publisher(contextlib.AbstractContextManager["Publisher"]):
    """On the way out it tries to empty the outbox, and leaves `farewell` as the status."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        tls_context(settings.mqtt)  # a wrong file stops the start, not the thread
        self._settings, self._folder, self._name = settings, folder, settings.station.name
        self._news, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._retained: dict[str, bytes | str] = {}
        self.farewell = "offline"

    def __enter__(self) -> Self:
        if self._settings.mqtt.host:
            self._thread.start()
        return self

    def __exit__(self, error: object = None, *_: object) -> None:
        self._leaving.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(5 if error else None)

    def wake(self) -> None:
        """There is something new to send."""
        self._news.set()

    def _run(self) -> None:
        pause_s, complaint = 1.0, ""
        while True:
            last_try, began = self._leaving.is_set(), time.monotonic()
            try:
                return self._serve()
            except (BrokerError, StorageError) as error:
                if complaint != (complaint := str(error)):
                    log.warning("%s; measurements wait in the outbox", error)
            except Exception:  # the outbox must go on being tried, whatever went wrong
                log.exception("publishing failed")
            if last_try:
                return None
            pause_s = (
                1.0
                if time.monotonic() - began > _LONGEST_PAUSE_S
                else min(pause_s * 2, _LONGEST_PAUSE_S)
            )
            self._leaving.wait(pause_s)

    def _serve(self) -> None:
        status = topic(self._name, "status")
        client = "edgepollen-" + hashlib.sha256(self._name.encode()).hexdigest()[:12]
        with Link(self._settings.mqtt, client, will=status) as link:
            self._retained.clear()
            self._retain(link, status, "online")
            if not link.five:
                link.subscribe(topic(self._name, "measurement"))
            if self._settings.mqtt.home_assistant:
                with contextlib.suppress(RefusedError):
                    link.subscribe(BIRTH_TOPIC)
            while True:
                leaving = self._leaving.is_set()
                self._news.clear()
                with Store(self._folder, create=False) as store:  # anew: it may have been replaced
                    self._send(link, store)
                if leaving:
                    return self._retain(link, status, self.farewell)
                self._news.wait(_POLL_S)
                link.listen(0)

    def _send(self, link: Link, store: Store) -> None:
        _deliver(link, store.outbox, self._name)
        if latest := store.measurements.latest():
            self._retain(link, topic(self._name, "latest"), msgspec.json.encode(latest))
        if health := store.state.get(HEALTH):
            health = msgspec.structs.replace(health, backlog=store.outbox.backlog())
            self._retain(link, topic(self._name, "health"), msgspec.json.encode(health))
        if self._settings.mqtt.home_assistant:  # last, since some brokers hang up on a denial
            sampler = self._settings.sampler
            where, message = discovery(
                self._name, store.site.taxa, sampler.cycle_minutes, pumped=bool(sampler.flow_l_min)
            )
            if any(m.topic == BIRTH_TOPIC and m.payload == b"online" for m in link.inbox):
                self._retained.pop(where, None)
            link.inbox.clear()
            self._retain(link, where, message)

    def _retain(self, link: Link, where: str, payload: bytes | str) -> None:
        if self._retained.get(where) != payload:
            self._retained[where] = payload
            try:
                link.confirm(link.send(where, payload, retain=True), f"a message on {where}")
            except RefusedError as error:  # measurements may still be allowed
                log.warning("%s", error)

"""Carries the outbox to the broker, in a thread of its own: no cycle ever waits for the network."""

import contextlib
import hashlib
import logging
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec

from edgepollen.config import Settings, time_zone
from edgepollen.counting.daily import DAY, Rules
from edgepollen.counting.levels import load_levels, table_for, zone_name
from edgepollen.counting.problems import problems
from edgepollen.errors import BrokerError, StorageError
from edgepollen.records import Measurement
from edgepollen.storage.identity import station_id
from edgepollen.storage.network import About
from edgepollen.storage.state import HEALTH, Key
from edgepollen.storage.store import Store
from edgepollen.version import __version__

from .home_assistant import BIRTH_TOPIC, components, discovery, discovery_topic
from .link import Link, RefusedError, tls_context, topic
from .orders import Obey, Orders

_BATCH = 20
_MOST_HEARD = 200  # messages that are read at a time
_POLL_S = 5.0  # between reads of the outbox, which the dashboard and `resend` fill too
_LONGEST_PAUSE_S = 60.0
log = logging.getLogger(__name__)


class _Announced(msgspec.Struct, frozen=True):
    """What the broker retains of this station, so that nothing outlives its meaning."""

    name: str = ""
    entities: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()  # earlier names, which other stations may have by now


_ANNOUNCED = Key("announced", _Announced)


def _payload(m: Measurement, station: str, identity: str | None) -> bytes:
    """Under today's name. What was measured before there were identities gets this one."""
    return msgspec.json.encode(
        msgspec.structs.replace(m, station=station, station_id=m.station_id or identity)
    )


def _deliver(link: Link, store: Store, station: str) -> None:
    """Empty the outbox, in order. A measurement leaves it only when the broker has accepted it."""
    where, outbox = topic(station, "measurement"), store.outbox
    while waiting := outbox.waiting(_BATCH):
        identity = station_id(store.folder)
        payloads = [_payload(m, station, identity) for _, m in waiting]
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
        link.take(where)


class Publisher(contextlib.AbstractContextManager["Publisher"]):
    """On the way out it tries to empty the outbox, and leaves `farewell` as the status.

    With `obey`, and the hub's key in the settings, it takes the hub's commands.
    """

    def __init__(self, settings: Settings, folder: Path, obey: Obey | None = None) -> None:
        tls_context(settings.mqtt)  # a wrong file stops the start, not the thread
        self._settings, self._folder, self._name = settings, folder, settings.station.name
        self._news, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._retained: dict[str, bytes | str] = {}
        self._obey = obey if settings.mqtt.hub_key else None
        self._levels = load_levels(table_for(settings.station))
        self._zone_name = zone_name(settings.station.timezone)
        self._formerly: dict[str, datetime] | None = None
        self._daily: tuple[object, bytes] = None, b""  # what it was made from, and the payload
        self.farewell = "offline"
        station_id(folder)  # made here, so that two threads do not each make one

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
        status, mqtt = topic(self._name, "status"), self._settings.mqtt
        who = f"{self._name} {station_id(self._folder)}"  # twins must not throw each other out
        client = "edgepollen-" + hashlib.sha256(who.encode()).hexdigest()[:12]
        with Link(mqtt, client, will=status) as link:
            self._retained.clear()
            orders = None
            if self._obey:
                with contextlib.suppress(RefusedError):
                    orders = Orders(link, self._settings, self._folder, self._obey)
            self._retain(link, status, "online")
            if not link.five:
                link.subscribe(topic(self._name, "measurement"))
            if mqtt.home_assistant:
                with contextlib.suppress(RefusedError):
                    link.subscribe(BIRTH_TOPIC)
            while True:
                leaving = self._leaving.is_set()
                self._news.clear()
                link.listen(0)
                link.drain(_MOST_HEARD)
                with Store(self._folder, create=False) as store:  # anew: it may have been replaced
                    _deliver(link, store, self._name)
                    if orders:
                        orders.work(store)
                        _deliver(link, store, self._name)
                    self._tell(link, store)
                if leaving:
                    return self._retain(link, status, self.farewell)
                self._news.wait(_POLL_S)

    def _about(self, store: Store) -> About:
        station = self._settings.station
        if self._formerly is None:
            self._formerly = store.measurements.other_names(self._name)
        return About(
            station_id(self._folder),
            self._formerly,
            station.place,
            station.height_m,
            station.latitude,
            station.longitude,
            self._zone_name,
            station.min_coverage,
            self._levels,
            tuple(taxon for taxon in store.taxa.all().values() if taxon.pollen),
            self._settings.optics.mode,
            store.site.in_use[:400] or None,
            self._settings.mqtt.hub_key,
            __version__,
        )

    def _daily_of(self, store: Store, latest: Measurement, about: About) -> bytes:
        if self._daily[0] != (source := (store.outbox.last_position(), latest, about)):
            station, taxa = self._settings.station, {taxon.name: taxon for taxon in about.taxa}
            rules = Rules(time_zone(station.timezone), station.min_coverage, self._levels, taxa)
            recent = store.measurements.between(latest.end - 3 * DAY, latest.end)
            self._daily = source, msgspec.json.encode(rules.daily(recent, latest))
        return self._daily[1]

    def _tell(self, link: Link, store: Store) -> None:
        """The retained topics. What a broker may deny comes last, since some hang up on it."""
        name, about, latest = self._name, self._about(store), store.measurements.latest()
        if latest:
            self._retain(link, topic(name, "latest"), _payload(latest, name, about.station_id))
        if health := store.state.get(HEALTH):
            found = problems(latest, health, self._settings.power.low_v)
            health = msgspec.structs.replace(health, backlog=store.outbox.backlog(), problems=found)
            self._retain(link, topic(name, "health"), msgspec.json.encode(health))
        if latest:
            self._retain(link, topic(name, "daily"), self._daily_of(store, latest, about))
        self._retain(link, topic(name, "about"), msgspec.json.encode(about))
        before = store.state.get(_ANNOUNCED) or _Announced()
        entities = self._announce(link, store, before) if self._settings.mqtt.home_assistant else ()
        former = {before.name, *about.formerly} - {"", name}
        now = _Announced(name, entities, tuple(sorted({*former, *before.cleared} - {name})))
        if now != before:
            store.state.set(_ANNOUNCED, now)
        for old in former - set(before.cleared):
            leaves = ("latest", "health", "daily", "about", "status")
            for where in (discovery_topic(old), *(topic(old, leaf) for leaf in leaves)):
                self._retain(link, where, b"")

    def _announce(self, link: Link, store: Store, before: _Announced) -> tuple[str, ...]:
        """To Home Assistant; returns the entities. One that is gone is sent once more, bare."""
        sampler, where = self._settings.sampler, discovery_topic(self._name)
        described = store.taxa.all()
        taxa = [described.get(taxon.name, taxon) for taxon in store.site.taxa]
        entities = components(
            self._name, taxa, self._levels, sampler.cycle_minutes, pumped=bool(sampler.flow_l_min)
        )
        if any(message.payload == b"online" for message in link.take(BIRTH_TOPIC)):
            self._retained.pop(where, None)
        if gone := {key: {"platform": "sensor"} for key in before.entities if key not in entities}:
            self._retain(link, where, discovery(self._name, entities | gone, sampler.cycle_minutes))
        self._retain(link, where, discovery(self._name, entities, sampler.cycle_minutes))
        return tuple(entities)

    def _retain(self, link: Link, where: str, payload: bytes | str) -> None:
        if self._retained.get(where) != payload:
            self._retained[where] = payload
            try:
                link.retain(where, payload)
            except RefusedError as error:  # measurements may still be allowed
                log.warning("%s", error)

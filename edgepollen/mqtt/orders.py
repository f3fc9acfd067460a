"""A station's side of the fleet: check each command, fetch its pack, and answer."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from edgepollen.config import Settings
from edgepollen.errors import BrokerError, EdgepollenError
from edgepollen.storage.commands import Answer
from edgepollen.storage.identity import station_id
from edgepollen.storage.ledger import LIFETIME, Ledger
from edgepollen.storage.store import Store

from .commands import PART_BYTES, Command, CommandError, SetFactors, UsePack, part_topics, verified
from .link import Link, RefusedError, topic

# Carries out a command, with its pack's file if it has one, and says what it did; None is not yet.
Obey = Callable[[Command, Store, Path], str | None]
RETRY_S = 300.0  # for a pack whose parts did not all come
_CLOCKS_DIFFER = timedelta(hours=1)
_MOST_WAITING = 100
_MOST_LOGGED = 10  # of the messages that are no commands, on one connection
_MOST_DETAIL = 10_000
log = logging.getLogger(__name__)


class _IncompleteError(EdgepollenError):
    """The rest may still come."""


class Orders:
    """For one connection. A command is done when the ledger has it; until then it comes again."""

    def __init__(self, link: Link, settings: Settings, folder: Path, obey: Obey) -> None:
        self._link, self._folder, self._obey = link, folder, obey
        self._name, self._hub_key = settings.station.name, str(settings.mqtt.hub_key)
        self._waiting: dict[str, Command] = {}
        self._retry_at: dict[str, float] = {}
        self._refusals = 0
        link.subscribe(topic(self._name, "command/+"))

    def _receive(self) -> None:
        for message in self._link.take(topic(self._name, "command/")):
            if not message.payload:  # the hub has taken one back
                continue
            try:
                command = verified(bytes(message.payload), self._hub_key)
                if (command.station, command.station_id) != (self._name, station_id(self._folder)):
                    raise CommandError("it is for another station")
            except CommandError as error:
                self._refusals += 1
                if self._refusals <= _MOST_LOGGED:
                    log.warning("refused a command: %.200s", error)
                continue
            if len(self._waiting) < _MOST_WAITING:
                self._waiting[command.id] = command

    def work(self, store: Store) -> None:
        """Do what has come, the oldest first."""
        self._receive()
        for command in sorted(self._waiting.values(), key=lambda command: command.issued):
            if time.monotonic() < self._retry_at.get(command.id, 0):
                continue
            if command.issued > datetime.now(UTC) + _CLOCKS_DIFFER:  # our clock is not set yet
                continue
            if not (answer := self._answer(command, store)):
                continue
            if answer.outcome:
                del self._waiting[command.id]
            where = topic(self._name, "answer")
            with contextlib.suppress(RefusedError):
                self._link.confirm(self._link.send(where, msgspec.json.encode(answer)), where)

    def _answer(self, command: Command, store: Store) -> Answer | None:
        ledger, task = Ledger(self._folder), command.task
        if earlier := ledger.answer_to(command.id):
            return earlier
        expires = min(command.expires, command.issued + LIFETIME)
        if datetime.now(UTC) > expires or ledger.is_forgotten(command.issued):
            return Answer(command.id, "expired", "it came too late")
        if isinstance(task, UsePack | SetFactors) and ledger.has_newer(task.kind, command.issued):
            return Answer(command.id, "refused", "a newer one has been carried out")
        file = self._folder / "incoming.pack"
        try:
            if isinstance(task, UsePack):
                self._fetch(task, file)
            if (detail := self._obey(command, store, file)) is None:
                return None
            answer = Answer(command.id, "done", detail[:_MOST_DETAIL])
        except _IncompleteError as error:
            self._retry_at[command.id] = time.monotonic() + RETRY_S
            return Answer(command.id, None, str(error))
        except BrokerError:
            raise
        except (EdgepollenError, OSError) as error:
            detail = str(error).replace(f"{self._folder}/", "")
            answer = Answer(command.id, "failed", detail[:_MOST_DETAIL])
        finally:
            file.unlink(missing_ok=True)
        ledger.add(task.kind, command.issued, answer)
        log.info("the hub's command `%s`: %s", task.kind, answer.outcome)
        return answer

    def _fetch(self, task: UsePack, path: Path) -> None:
        """One part at a time, so that a pack of any size takes little memory."""
        digest, topics = hashlib.sha256(), part_topics(task.digest, task.size)
        with path.open("wb") as file:
            for number, where in enumerate(topics):
                try:
                    part = self._link.retained(where)
                except RefusedError as error:
                    raise CommandError(str(error)) from None
                if len(part) != min(PART_BYTES, task.size - number * PART_BYTES):
                    raise _IncompleteError(f"{number} of the pack's {len(topics)} parts have come")
                digest.update(part)
                file.write(part)
        if digest.hexdigest() != task.digest:
            raise CommandError("the pack that came is not the one that the hub signed")

"""What a station does on the hub's command."""

from collections.abc import Iterable
from pathlib import Path

from edgepollen.config import Settings
from edgepollen.errors import EdgepollenError, StorageError
from edgepollen.instrument.parts import Instrument
from edgepollen.mqtt.commands import Command, Resend, SetFactors, UsePack
from edgepollen.storage.store import Store
from edgepollen.workflows.receiving import receive_pack

from .checkup import Checkup, Verdict


def _report(verdicts: Iterable[Verdict]) -> str:
    verdicts = list(verdicts)
    text = "\n".join(f"{v.mark} {v.check}: {v.detail}" for v in verdicts)
    if any(verdict.ok is False for verdict in verdicts):
        raise EdgepollenError(text)
    return text


class Fleet:
    """`obey` runs in the publisher's thread. Only `doctor` waits for the cycle's end."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._checkup_wanted = False
        self._verdicts: list[Verdict] | None = None

    def obey(self, command: Command, store: Store, pack: Path) -> str | None:
        """Says what was done, or None if that comes later. Doing it twice does no harm."""
        task = command.task
        if isinstance(task, UsePack):
            return receive_pack(store, pack, task.name)
        if isinstance(task, SetFactors):
            return f"{store.factors.add(task.factors)} measurements were revised."
        if isinstance(task, Resend):
            if queued := sum(store.outbox.queue_again(*each) for each in set(task.ranges)):
                return f"{queued} measurements are sent again."
            raise StorageError("this station has no measurement with such a sequence number")
        if self._settings.camera.source == "replay":
            return _report(Checkup(self._settings, None).verdicts())
        verdicts, self._verdicts = self._verdicts, None
        self._checkup_wanted = verdicts is None
        return None if verdicts is None else _report(verdicts)

    def between_cycles(self, instrument: Instrument) -> bool:
        """Run `doctor` if the hub has asked for it; returns whether there is an answer to send."""
        if not self._checkup_wanted or self._verdicts:
            return False
        self._verdicts = list(Checkup(self._settings, instrument).verdicts())
        return True

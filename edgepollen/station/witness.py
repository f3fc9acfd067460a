"""The arrival of any speck shows that air came, that things stick, and that they can be seen.

Clean air may bring none for hours. So a cycle without one is published, and turned into a gap
later if the silence lasts longer than the air of the last hours can explain.
"""

import math
from dataclasses import dataclass, field

from edgepollen.storage.state import Silence

from .imager import Arrivals

NOTHING_ARRIVED = "nothing_arrived"
_BLINDING = ("fog", "lost_focus", "saturated")  # faults that can hide all that lands
_USUAL_H, _LONGEST_H = 6.0, 24.0  # of patience: in ordinary air, and in the cleanest
_EXPECTED = 15  # specks that should have come; chance alone never leaves out so many
_EXPECTED_AT_ONCE = 100  # the same for a single cycle, since rain can clean the air as fast
_MEMORY_H = 12.0


@dataclass(frozen=True)
class Verdict:
    """A cycle's `quality`, which the earlier measurements in `revoked` take too."""

    quality: str = "ok"
    revoked: list[str] = field(default_factory=list)


class Witness:
    """Keeps `silence` up to date. With no pump, specks are rare."""

    def __init__(self, silence: Silence, *, pumped: bool) -> None:
        self._silence, self._pumped = silence, pumped

    def _patience_h(self) -> float:
        """For how long no speck may arrive."""
        s = self._silence
        hours = _USUAL_H if self._pumped else _LONGEST_H
        if s.specks:
            hours = min(max(hours, _EXPECTED * s.hours / s.specks), _LONGEST_H)
        return min(hours, _EXPECTED_AT_ONCE / s.dust_per_h) if s.dust_per_h else hours

    def _revoke(self, quality: str) -> Verdict:
        revoked, self._silence.unproven = self._silence.unproven, []
        return Verdict(quality, revoked)

    def failed(self, quality: str) -> Verdict:
        """After a fault that blinds, a count needs a speck, and so did those before it."""
        if quality not in _BLINDING:
            return Verdict(quality)
        self._silence.alarm = quality
        return self._revoke(quality) if self._silence.quiet_h else Verdict(quality)

    def doubt(self) -> None:
        """What lay on the tape has gone, so the next count needs a speck."""
        self._silence.alarm = self._silence.alarm or "fog"

    def judge(self, id: str, hours: float, arrivals: Arrivals) -> Verdict:
        """Of the measurement `id`, whose pictures have passed their checks."""
        s, hours = self._silence, max(hours, 1e-6)
        if not arrivals.specks:
            s.quiet_h += hours
            if not s.alarm and s.quiet_h < self._patience_h() - 1e-3:
                s.unproven.append(id)
                return Verdict()
            s.alarm = s.alarm or NOTHING_ARRIVED
            return self._revoke(s.alarm)
        dust_per_h = arrivals.evidence.dust / hours
        verdict = Verdict()
        # The fault ended at some time during this cycle, so it is a gap too.
        if s.quiet_h and (s.alarm or min(s.dust_per_h, dust_per_h) * s.quiet_h >= _EXPECTED):
            verdict = self._revoke(s.alarm or NOTHING_ARRIVED)
        # If a silence follows a cycle with too few specks, the fault began during that one.
        expected = s.specks_per_h * hours
        s.unproven = [id] if arrivals.specks < expected - 2 * math.sqrt(expected) else []
        since_h = hours + min(s.quiet_h, _LONGEST_H)
        fade = math.exp(-since_h / _MEMORY_H)
        s.specks, s.hours = s.specks * fade + arrivals.specks, s.hours * fade + since_h
        s.specks_per_h, s.dust_per_h = arrivals.specks / hours, dust_per_h
        s.quiet_h, s.alarm = 0.0, ""
        return verdict

"""A station's daily means against a trap's: their ratio, and whether a factor would help."""

from dataclasses import dataclass

import numpy as np

from edgepollen.records import Floats

AGREES = "agrees within its interval"
_DRAWS = 1000  # of the bootstrap
_SPELL_DAYS = 3  # weather holds for about so long, so such days are drawn and held out together
_FEWEST_DAYS = 10  # with pollen in the trap, for a factor
_LEAST_CORRELATION = 0.5
_WIDEST_INTERVAL = 3.0  # its upper end over its lower
_LARGEST_FACTOR = 100  # and 1 over it the smallest


@dataclass(frozen=True)
class Agreement:
    """Of one taxon, or of the total. What the days cannot give is None."""

    taxon: str
    days: int  # that both measured
    station_sum: float
    trap_sum: float
    correlation: float | None  # Pearson's
    ratio: float | None  # station ÷ trap
    ci95: tuple[float, float] | None
    # Σ|station − trap| ÷ Σ trap: as it is, and with a factor that was fitted on the other days.
    error: float | None
    held_out_error: float | None
    held_out_ratios: tuple[float, float] | None  # of each half, with the other's factor
    when_trap_is_empty: float | None  # the station's mean on such days
    windy_ratio: float | None
    calm_ratio: float | None
    factor: float | None  # None if none should be applied
    verdict: str


def _ratio(station: Floats, trap: Floats) -> float | None:
    return round(float(station.sum() / trap.sum()), 3) if trap.sum() > 0 else None


def _interval(station: Floats, trap: Floats, spell: Floats) -> tuple[float, float] | None:
    sums = np.array([np.bincount(spell, values) for values in (station, trap)])
    sums = sums[:, sums.any(0)]
    if (count := sums.shape[1]) < 3:
        return None
    drawn = sums[:, np.random.default_rng(0).integers(count, size=(_DRAWS, count))].sum(2)
    ratio = station.sum() / trap.sum()
    ends = np.quantile(np.log((drawn[0] + 1e-9) / (drawn[1] + 1e-9) / ratio), (0.025, 0.975))
    # A bootstrap of few spells is too narrow, by about what Student's t adds to the normal.
    effective = max(sums[1].sum() ** 2 / (sums[1] ** 2).sum(), 2)
    low, high = ratio * np.exp(ends * min(1 + 2 / (effective - 1), 2))
    return round(float(low), 3), round(float(high), 3)


def _held_out(station: Floats, trap: Floats, first: Floats) -> Floats | None:
    """Each half of the station's days, with the factor that the other half gives."""
    ratios = [_ratio(station[half], trap[half]) for half in (first, ~first)]
    if not ratios[0] or not ratios[1]:
        return None
    return np.asarray(station / np.where(first, ratios[1], ratios[0]))


def agreement(taxon: str, day: Floats, station: Floats, trap: Floats, wind: Floats) -> Agreement:
    """`day` numbers the days. NaN is a gap, and a day with one on either side is left out."""
    both = np.isfinite(station) & np.isfinite(trap)
    day, station, trap, wind = day[both], station[both], trap[both], wind[both]
    spell = (day - day.min(initial=day.max(initial=0))) // _SPELL_DAYS
    varies = len(day) > 2 and station.std() > 0 and trap.std() > 0
    correlation = round(float(np.corrcoef(station, trap)[0, 1]), 3) if varies else None
    ratio = _ratio(station, trap)
    ci95 = _interval(station, trap, spell) if ratio else None
    error = _ratio(np.abs(station - trap), trap)
    first = spell % 2 == 0
    held_out_error = held_out_ratios = None
    if (corrected := _held_out(station, trap, first)) is not None:
        held_out_error = _ratio(np.abs(corrected - trap), trap)
        halves = [_ratio(corrected[half], trap[half]) or 0 for half in (first, ~first)]
        held_out_ratios = halves[0], halves[1]
    usual_wind = np.median(wind[np.isfinite(wind)]) if np.isfinite(wind).any() else np.nan
    windy, calm = wind > usual_wind, wind <= usual_wind

    factor = None
    if np.count_nonzero(trap) < _FEWEST_DAYS:
        verdict = f"fewer than {_FEWEST_DAYS} days with pollen"
    elif not ratio or correlation is None or correlation < _LEAST_CORRELATION:
        verdict = "does not follow the trap"
    elif not ci95 or ci95[1] > _WIDEST_INTERVAL * ci95[0] or held_out_error is None:
        verdict = "the ratio is not steady yet"
    elif not 1 / _LARGEST_FACTOR <= ratio <= _LARGEST_FACTOR:
        verdict = "too far off; check the units"
    elif held_out_error >= (error or 0):
        verdict = AGREES if ci95[0] <= 1 <= ci95[1] else "no factor helps on other days"
    else:
        factor, verdict = float(f"{trap.sum() / station.sum():.3g}"), "a factor helps"
    return Agreement(
        taxon,
        len(day),
        round(float(station.sum()), 1),
        round(float(trap.sum()), 1),
        correlation,
        ratio,
        ci95,
        error,
        held_out_error,
        held_out_ratios,
        round(float(station[trap == 0].mean()), 2) if (trap == 0).any() else None,
        _ratio(station[windy], trap[windy]),
        _ratio(station[calm], trap[calm]),
        factor,
        verdict,
    )

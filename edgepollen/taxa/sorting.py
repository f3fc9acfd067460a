"""Sort grains into taxa when only each sample's counts are known.

Each grain starts with the chances that its sample's counts give. A linear discriminant, fitted on
other samples, then says what it looks like; the two are multiplied, and that is repeated. Groups
of look-alikes that do not come and go with their taxon are set apart as strangers: dust, and
plants that the counts do not list.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats
from edgepollen.vision.vectors import softmax

from .directions import centred_product, main_directions
from .groups import k_means

_DIRECTIONS = 128  # of the embeddings: more take longer and sort no better
_SHRINKAGE = 0.3  # added to the scatter, in units of its mean variance
_SIZE_SPREAD = 0.1  # of the log diameter within a taxon
_FOLDS = 5
_FEWEST_SAMPLES_FOR_FOLDS = 30  # with fewer, a fold would hold all that shows some taxon
_ROUNDS = 6  # between two searches for strangers
_SEARCHES = 3
_BACKGROUNDS = (0.05, 0.5)  # strangers at the start, as a share of the listed amounts' mean
_STRAY = 0.003  # of a sample may be of any class: a trap misses rare grains
_TRUST = 10  # the counts weigh as much as so many of a sample's own grains
_TRUST_IN_STEADY = 0.5  # the same for strangers, of which nothing says when they come
_WEIGHTS = (0.12, 0.25, 0.5, 1, 2)  # of looks against counts, tried in each round
_RIDGE = 1.0  # added to the scatter of a single taxon, whose grains may be few
_FOLLOWING = 0.8  # of the agreement that as many of a taxon's own grains have
_SURPLUS_QUANTILES = (0.4, 0.6, 0.8, 0.9)
_PARTS = (2, 5)  # into which a class is cut in the search for strangers
_MOST_STRANGERS = 8  # groups
_SMALLEST_PART = 8  # grains
_CHANCE_DRAWS, _USUAL_DRAWS = 20, 5  # for a spread, and for a mean
_CLEARLY = 4.0  # standard errors: many parts and pairs are tried, and none may pass by chance
_LEAST_GAIN = 0.01  # in a taxon's agreement with its counts, for which a part is moved
_FEWEST_GRAINS = 10  # of a taxon that is to be taught
_LEAST_AGREEMENT = 0.5  # under which a class holds something else than its column counts
_FEWEST_NAMED = 5  # by people, to stand for a taxon
_NEAR = 0.2  # of a group's variance: the squared distance of two means of one kind, beyond chance
_LEAST_PARTING = 0.2  # of the change in two taxa's counted shares that their looks must follow
_LIKELY = 2.0  # standard errors, for two taxa whose seasons differ
_SAME_SEASON = 0.92  # the agreement of two columns that differ by a trap's daily noise alone
_HIDDEN = 0.3  # of a class, that is tried as another taxon's
_MINOR = 0.2  # of a taxon's counts: what is rarer hardly spoils its examples
_FEWEST_FOR_AMOUNTS = 10  # samples, to tell amounts from shares
_VARIED, _RELATED = 0.2, 0.3  # relative spread and correlation; sums of percentages have neither


@dataclass(frozen=True)
class Sorted:
    """The classes are the `columns`, then those that only people named, then strangers."""

    classes: NDArray[Any]  # of each grain
    chances: Floats  # that each grain's class is right
    columns: list[tuple[int, ...]]  # of the counts; several where they could not be parted
    agreement: list[float]  # of each with its counts, from 0 to 1
    left_out: list[int]  # the columns for which too few grains were found


class _Sorter:
    """`named` holds the class that a person gave each grain, or -1."""

    def __init__(
        self,
        points: Floats,
        sample: NDArray[Any],
        amounts: Floats,
        sizes: Floats,
        named: NDArray[Any],
        taxa: int,
        start: Floats,
        background: float,
    ) -> None:
        self.points, self.sample, self.amounts, self.named = points, sample, amounts, named
        self.listed, self.taxa = amounts.shape[1], taxa
        self.rng = np.random.default_rng(0)
        self.grains = self._tally(np.arange(len(sample)))
        self.effort = self.grains / (sizes + 1e-12)  # grains at hand for each unit of amount
        many = np.count_nonzero(self.grains) >= _FEWEST_SAMPLES_FOR_FOLDS
        self.fold = np.where(many & (sample >= 0), sample, np.arange(len(sample))) % _FOLDS
        self.scatters = [points[self.fold != f].T @ points[self.fold != f] for f in range(_FOLDS)]
        self.absolute = _rise_together(sizes[self.grains > 0], amounts[self.grains > 0].sum(1))
        self.factors = start  # this instrument's amounts over the counted ones
        scaled = amounts * start
        others = np.full((len(amounts), taxa - self.listed + 1), background * scaled.sum(1).mean())
        others[:, :-1] *= _STRAY
        shares = np.c_[scaled, others]
        self.chances = self._with_names((shares / shares.sum(1, keepdims=True))[sample])
        self.looks = self.chances

    def _with_names(self, chances: Floats) -> Floats:
        rows = np.flatnonzero(self.named >= 0)
        chances[rows] = np.eye(chances.shape[1])[self.named[rows]]
        return chances

    def _by_sample(self, values: Floats) -> Floats:
        sums = np.zeros((len(self.amounts), *values.shape[1:]))
        np.add.at(sums, self.sample[self.sample >= 0], values[self.sample >= 0])
        return sums

    def _log_odds(self) -> Floats:
        """By each grain's looks alone."""
        log_odds = np.zeros_like(self.chances)
        for fold, scatter in enumerate(self.scatters):
            apart = self.fold == fold
            counts = self.chances[~apart].sum(0) + 1e-3
            means = self.chances[~apart].T @ self.points[~apart] / counts[:, None]
            within = (scatter - (means.T * counts) @ means) / counts.sum()
            within += np.eye(len(within)) * (_SHRINKAGE * within.diagonal().mean() + 1e-9)
            weights = np.linalg.solve(within, means.T)
            log_odds[apart] = self.points[apart] @ weights - (means * weights.T).sum(1) / 2
        return log_odds

    def _expected(self) -> Floats:
        """Samples × listed taxa: how many grains the counts lead one to expect."""
        scaled = self.amounts * self.factors
        if self.absolute:
            return scaled * self.effort[:, None]
        listed = self._by_sample(self.chances[:, : self.listed].sum(1))
        return scaled * (listed / (scaled.sum(1) + 1e-12))[:, None]

    def _priors(self) -> Floats:
        """From the counts, and from the sample's other grains, since a trap's air is not ours."""
        found = self._by_sample(self.chances)
        self.factors = (
            self.factors * (found.sum(0)[: self.listed] + 1) / (self._expected().sum(0) + 1)
        )
        effort = self.effort if self.absolute else self.grains
        steady = np.outer(effort / effort.sum(), found.sum(0)[self.listed :])
        mean = np.c_[self._expected(), steady] + _STRAY * self.grains[:, None] + 1e-9
        others = np.maximum(found[self.sample] - self.chances, 0)
        shape = np.where(np.arange(mean.shape[1]) < self.listed, _TRUST, _TRUST_IN_STEADY)
        priors = (shape + others) / (shape / mean[self.sample] + 1)
        return priors / priors.sum(1, keepdims=True)

    def refine(self, rounds: int = _ROUNDS) -> None:
        """Looks count for as much as makes them tell best which sample a grain is from."""
        for _ in range(rounds):
            log_odds, priors = self._log_odds(), self._priors()
            usual = priors.mean(0)
            trials = (softmax(log_odds * w + np.log(usual)) for w in _WEIGHTS)
            self.looks = max(trials, key=lambda t: np.log((t * priors / usual).sum(1)).sum())
            chances = self.looks * priors / usual
            self.chances = self._with_names(chances / chances.sum(1, keepdims=True))

    def _tally(self, rows: NDArray[Any]) -> Floats:
        return np.bincount(self.sample[rows] + 1, minlength=len(self.amounts) + 1)[1:].astype(float)

    def _parts(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Groups of look-alikes among those of these grains that nobody has named."""
        rows, parts = rows[self.named[rows] < 0], []
        for count in _PARTS:
            if len(rows) >= count * _SMALLEST_PART:
                groups = k_means(self.points[rows], count)
                parts += [rows[groups == group] for group in range(count)]
        return parts

    def _surplus(self, rows: NDArray[Any], pattern: Floats) -> list[NDArray[Any]]:
        """Those that look most like the grains of samples that have more than was counted."""
        excess = np.log((self._tally(rows) + 1) / (pattern + 1))
        rows = rows[self.named[rows] < 0]
        if len(rows) < 2 * _SMALLEST_PART:
            return []
        points = self.points[rows] - self.points[rows].mean(0)
        target = excess[self.sample[rows]] - excess[self.sample[rows]].mean()
        ridge = np.eye(points.shape[1]) * _RIDGE * (points**2).sum(0).mean() + 1e-9
        scores = np.zeros(len(rows))
        for apart in (self.fold[rows] == fold for fold in range(_FOLDS)):
            seen = points[~apart]
            scores[apart] = points[apart] @ np.linalg.solve(
                seen.T @ seen + ridge, seen.T @ target[~apart]
            )
        return [rows[scores > np.quantile(scores, share)] for share in _SURPLUS_QUANTILES]

    def _gain_without(self, part: NDArray[Any], rows: NDArray[Any], pattern: Floats) -> float:
        """In a taxon's agreement; 0 unless it is clearly more than for any of its grains."""
        found = self._tally(rows)
        without = _agreement(found - self._tally(part), pattern)
        by_chance = [
            _agreement(found - self._tally(self.rng.choice(rows, len(part), False)), pattern)
            for _ in range(_CHANCE_DRAWS)
        ]
        if without < np.mean(by_chance) + _CLEARLY * np.std(by_chance):
            return 0.0
        return without - _agreement(found, pattern)

    def _move(self, rows: NDArray[Any], to: int) -> None:
        if to == self.chances.shape[1]:
            self.chances = np.c_[self.chances, np.full(len(self.chances), 1e-9)]
        self.chances[rows] = 1e-9
        self.chances[rows, to] = 1

    def set_apart(self) -> None:
        """From each taxon, the group of look-alikes that spoils its agreement most."""
        classes = self.chances.argmax(1)
        for k, pattern in enumerate(self._expected().T):
            rows = np.flatnonzero((classes == k) & (self.sample >= 0))
            parts = self._parts(rows) + self._surplus(rows, pattern)
            parts = [part for part in parts if len(part) >= _SMALLEST_PART]
            gains = [self._gain_without(part, rows, pattern) for part in parts]
            count = self.chances.shape[1]
            if max(gains, default=0) > _LEAST_GAIN and count < self.taxa + _MOST_STRANGERS:
                self._move(parts[int(np.argmax(gains))], count)

    def _named_alike(self, part: NDArray[Any]) -> int | None:
        """The class whose named grains could be a handful of these strangers."""
        middle = self.points[part].mean(0)
        spread = ((self.points[part] - middle) ** 2).sum(1).mean()
        for k in range(self.listed, self.taxa):
            if len(named := self.points[self.named == k]) < _FEWEST_NAMED:
                continue
            if ((named.mean(0) - middle) ** 2).sum() < spread * (_NEAR + 2 / len(named)):
                return k
        return None

    def _home(self, part: NDArray[Any]) -> int | None:
        """The taxon that these strangers complete, or follow as its own grains do."""
        if (named := self._named_alike(part)) is not None:
            return named
        classes, own, merits = self.chances.argmax(1), self._tally(part), []
        for k, pattern in enumerate(self._expected().T):
            found = self._tally(classes == k)
            gain = _agreement(found + own, pattern) - _agreement(found, pattern)
            usual = self._usual(len(part), found, pattern)
            follows = gain > -_LEAST_GAIN and _agreement(own, pattern) > _FOLLOWING * usual
            merits.append(gain if gain > _LEAST_GAIN or follows else -np.inf)
        return int(np.argmax(merits)) if max(merits) > -np.inf else None

    def take_back(self) -> None:
        """Strangers that turn out to belong to a listed taxon."""
        for stranger in range(self.taxa, self.chances.shape[1]):
            rows = np.flatnonzero(self.chances.argmax(1) == stranger)
            for part in (rows, *self._parts(rows)):
                if len(part) >= _SMALLEST_PART and (home := self._home(part)) is not None:
                    self._move(part, home)
                    break
        found = np.bincount(self.chances.argmax(1), minlength=self.chances.shape[1])
        kept = (np.arange(len(found)) < self.taxa) | (found >= _SMALLEST_PART)
        self.chances = self.chances[:, kept] + 1e-9

    def run(self) -> float:
        """Returns how well looks alone then agree with the counts."""
        for _ in range(_SEARCHES):
            self.refine()
            self.set_apart()
            self.take_back()
        self.refine()
        self.take_back()
        self.refine(2)
        return sum(map(_agreement, self._by_looks(), self._expected().T))

    def _by_looks(self) -> list[Floats]:
        classes = self.looks.argmax(1)
        return [self._tally(classes == k) for k in range(self.listed)]

    def _usual(self, grains: int, spread: Floats, pattern: Floats) -> float:
        """The agreement that so many grains reach, if they come by chance as `spread` says."""
        drawn = self.rng.multinomial(grains, (spread + 1e-9) / (spread + 1e-9).sum(), _USUAL_DRAWS)
        return float(np.mean([_agreement(one, pattern) for one in drawn]))

    def agreement(self) -> list[float]:
        """Of each listed taxon, as a share of the best that its number of grains allows."""
        return [
            min(
                _agreement(found, pattern) / (self._usual(int(found.sum()), pattern, pattern) or 1),
                1,
            )
            for found, pattern in zip(self._by_looks(), self._expected().T, strict=True)
        ]

    def hiding_place(self, lost: int, among: Sequence[int]) -> int | None:
        """The taxon whose grains fit their counts no worse with a share of the lost one's."""
        if not among:
            return None
        patterns = (self.amounts * (self.effort[:, None] if self.absolute else 1)).T
        patterns /= patterns.sum(1, keepdims=True) + 1e-12
        found, gains = self._by_looks(), []
        for k in among:
            mixed = (1 - _HIDDEN) * patterns[k] + _HIDDEN * patterns[lost]
            gains.append(_agreement(found[k], mixed) - _agreement(found[k], patterns[k]))
        return among[int(np.argmax(gains))] if max(gains) > -_LEAST_GAIN / 2 else None

    def parting(self, a: int, b: int) -> float:
        """At least 1 if the looks of two taxa's grains follow their counted shares."""
        classes = self.chances.argmax(1)
        if min(np.count_nonzero(self.named == k) for k in (a, b)) >= _FEWEST_NAMED:
            return np.inf
        rows = (classes == a) | (classes == b)
        counted = self.amounts[:, [a, b]] * self.factors[[a, b]]
        total = self._tally(rows) * (counted.sum(1) > 0)
        if not (seen := total > 0).any():
            return 0.0
        sure = np.array([(classes == a).sum(), (classes == b).sum()])
        like_a = self._tally(rows & (self.looks[:, a] / sure[0] > self.looks[:, b] / sure[1]))
        x = counted[seen, 0] / counted[seen].sum(1)
        y, weights = like_a[seen] / total[seen], total[seen]
        mean = np.average(y, weights=weights)
        x, y = x - np.average(x, weights=weights), y - mean
        spread = float(weights @ x**2) + 1e-9
        slope = float(weights @ (x * y)) / spread
        residual = float(weights @ (y - slope * x) ** 2) / max(len(x) - 2, 1)
        error = np.sqrt(max(residual, mean * (1 - mean), 1e-9) / spread)
        needed = _CLEARLY if _agreement(*counted.T) > _SAME_SEASON else _LIKELY
        return float(min(slope / error / needed, slope / _LEAST_PARTING))


def _rise_together(sizes: Floats, counted: Floats) -> bool:
    """Whether the counts are amounts that the samples follow, or tell only their shares."""
    if len(sizes) < _FEWEST_FOR_AMOUNTS or sizes.std() == 0:
        return False
    return bool(
        counted.std() > _VARIED * counted.mean()
        and np.corrcoef(np.sqrt(sizes), np.sqrt(counted))[0, 1] > _RELATED
    )


def _agreement(found: Floats, expected: Floats) -> float:
    """Bhattacharyya's coefficient: 1 if both are spread alike over the samples."""
    return float(np.sqrt(found * expected).sum() / np.sqrt(found.sum() * expected.sum() + 1e-12))


def _without(
    lost: dict[int, int | None], columns: list[tuple[int, ...]], amounts: Floats
) -> list[tuple[int, ...]]:
    """A common taxon that hides in another is joined to it; the others are left out."""
    kept = {k: members for k, members in enumerate(columns) if k not in lost}
    for k, host in lost.items():
        if host is None:
            continue
        if amounts[:, columns[k]].sum() > _MINOR * amounts[:, columns[host]].sum():
            kept[host] = tuple(sorted(kept[host] + columns[k]))
    return list(kept.values())


def _merged(
    pairs: list[tuple[int, int]], columns: list[tuple[int, ...]], amounts: Floats
) -> list[tuple[int, ...]]:
    """Each pair that could not be parted becomes one; but a much rarer taxon is left out."""
    untouched, merged = dict(enumerate(columns)), []
    for pair in pairs:
        if untouched.keys() >= set(pair):
            minor, major = sorted(map(untouched.pop, pair), key=lambda c: amounts[:, c].sum())
            rare = amounts[:, minor].sum() < _MINOR * amounts[:, major].sum()
            merged.append(major if rare else tuple(sorted(major + minor)))
    return sorted([*untouched.values(), *merged])


def sort_grains(
    embeddings: Floats,
    sample: NDArray[Any],
    amounts: Floats,
    sizes: Floats,
    named: NDArray[Any],
    diameter_um: Floats | None = None,
) -> Sorted:
    """Find each grain's class.

    Args:
        embeddings: One row a grain.
        sample: Each grain's row of `amounts`; -1 for a named grain that belongs to none.
        amounts: Samples × taxa, as counted elsewhere, in any one unit.
        sizes: How much each sample held in all, such as a day's grains/m³ here.
        named: The column of the name that a person gave each grain, or -1. A name that the
            counts lack has a number beyond their columns.
        diameter_um: Of each grain. They count as evidence if none is NaN.
    """
    centre = embeddings.mean(0, dtype=np.float32)[None]
    no_classes = np.zeros(len(embeddings), int)
    basis = main_directions(embeddings, centre, no_classes, _DIRECTIONS)[0]
    points = centred_product(embeddings, centre, no_classes, basis).astype(float)
    if diameter_um is not None and np.isfinite(diameter_um).all():
        log_sizes = np.log(diameter_um) - np.log(diameter_um).mean()
        points = np.c_[points, log_sizes / _SIZE_SPREAD * points.std()]
    listed = amounts.shape[1]
    by_people = [(k,) for k in range(listed, named.max(initial=-1) + 1)]
    in_the_air = amounts[np.unique(sample[sample >= 0])].any(0) | np.isin(np.arange(listed), named)
    columns: list[tuple[int, ...]] = [(k,) for k in range(listed) if in_the_air[k]]
    while columns:
        own = np.full(listed + len(by_people) + 1, -1)
        for number, members in enumerate(columns + by_people):
            own[list(members)] = number
        joined = np.stack([amounts[:, members].sum(1) for members in columns], 1)
        taxa = len(columns + by_people)
        sorters = (
            _Sorter(points, sample, joined, sizes, own[named], taxa, start, background)
            for start in (np.ones(len(columns)), 1 / (joined.sum(0) + 1e-9))
            for background in _BACKGROUNDS
        )
        sorter = max(sorters, key=_Sorter.run)
        classes = sorter.chances.argmax(1)
        found = np.bincount(classes, minlength=len(columns))
        agreement = sorter.agreement()
        few = [k for k in range(len(columns)) if found[k] < _FEWEST_GRAINS]
        astray = [k for k in np.argsort(agreement)[:1] if agreement[k] < _LEAST_AGREEMENT]
        if lost := [k for k in few or astray if k not in sorter.named]:
            kept = [k for k in range(len(columns)) if k not in lost]
            columns = _without({k: sorter.hiding_place(k, kept) for k in lost}, columns, amounts)
            continue
        pairs = itertools.combinations(range(len(columns)), 2)
        parting = sorted((sorter.parting(*pair), pair) for pair in pairs)
        if not (alike := [pair for clearness, pair in parting if clearness < 1]):
            left_out = sorted(set(range(listed)).difference(*columns))
            return Sorted(classes, sorter.chances.max(1), columns, agreement, left_out)
        columns = _merged(alike, columns, amounts)
    return Sorted(np.zeros(len(sample), int), np.zeros(len(sample)), [], [], [*range(listed)])

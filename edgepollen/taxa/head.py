"""The small head on the backbone: it names an embedding, or finds it a stranger.

It is linear discriminant analysis, which has a closed form: fitting takes no iterations and no
PyTorch. Embeddings are whitened by how grains of one taxon differ from each other; a grain then
gets the taxon whose mean it is most like, by cosine.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats
from edgepollen.vision.vectors import softmax, unit

_SHRINKAGE = 0.3  # added to the scatter, in units of its mean variance
_MOST_DIRECTIONS = 160  # of the scatter that are whitened; the others are small anyway
_KNOWN_REFUSED = 0.03  # of the rightly named grains, by the limit for strangers
_STRANGER_SIMILARITY = 0.45  # most strangers are less like any taxon than this
_SIZE_SPREAD = 0.1  # of the log diameter within a taxon, at the least
_WORST_SIZE_FIT = -8.0  # so that a wrong scale cannot by itself decide among the taxa


@dataclass(frozen=True)
class Head:
    """All arrays are float32."""

    centre: Floats
    directions: Floats  # width × k: whitening takes away these parts of an embedding
    means: Floats  # taxa × width, whitened, of length 1
    log_sizes: Floats  # taxa × 2: mean and spread of the log diameter in µm; NaN if not known
    offsets: Floats  # by how much each taxon's grains are more like their mean than others' are
    logit_scale: float = 20.0  # from similarity to log odds
    min_similarity: float = -1.0  # under which a grain is a stranger

    def whitened(self, embeddings: Floats) -> Floats:
        """Of length 1."""
        centred = (embeddings - self.centre).reshape(-1, len(self.centre))
        return unit(centred - (centred @ self.directions) @ self.directions.T).reshape(
            embeddings.shape
        )

    def similarity(self, embeddings: Floats) -> Floats:
        """n × taxa, from -1 to 1."""
        return np.asarray(self.whitened(embeddings) @ self.means.T)

    def size_fit(self, diameter_um: Floats | None, count: int) -> Floats:
        """n × taxa: log likelihood of each size, 0 at best and wherever a size is not known."""
        if diameter_um is None:
            return np.zeros((count, len(self.means)), np.float32)
        off = (np.log(diameter_um)[:, None] - self.log_sizes[:, 0]) / self.log_sizes[:, 1]
        return np.asarray(np.maximum(np.nan_to_num(-0.5 * off**2), _WORST_SIZE_FIT))

    def verdicts(
        self, similarity: Floats, size_fit: Floats, log_prior: Floats | None = None
    ) -> tuple[NDArray[Any], Floats, NDArray[Any]]:
        """Each grain's best taxon, the chance that it is right, and whether the grain is known."""
        chances = softmax(
            similarity * self.logit_scale + size_fit + (0 if log_prior is None else log_prior)
        )
        best, each = chances.argmax(1), np.arange(len(chances))
        # Where no taxon fits the size, the scale is more likely wrong than the grain a stranger.
        odd_size = (size_fit[each, best] <= _WORST_SIZE_FIT) & (size_fit.max(1) > _WORST_SIZE_FIT)
        known = (similarity[each, best] - self.offsets[best] >= self.min_similarity) & ~odd_size
        return best, chances[each, best], known


def fit_head(
    embeddings: Floats, taxa: NDArray[Any], diameter_um: Floats, count: int, origin: Floats
) -> Head:
    """One row an embedding; `taxa` holds numbers under `count`. Unknown sizes are NaN.

    `origin` is the embedding of pollen in general. Likeness is seen from near there, so that a
    pack of one or two taxa can tell strangers too.
    """
    member = (taxa == np.arange(count)[:, None]).astype(np.float32)
    means = member @ embeddings / np.maximum(member.sum(1, keepdims=True), 1)
    spread = (embeddings - means[taxa]) / np.float32(np.sqrt(len(embeddings)))
    rng = np.random.default_rng(0)  # the main directions, by a randomised range finder
    basis = rng.standard_normal((spread.shape[1], min(_MOST_DIRECTIONS, len(spread))), np.float32)
    basis = np.linalg.qr(spread.T @ (spread @ basis))[0]
    seen = spread @ basis
    variances, turns = np.linalg.eigh(seen.T @ seen)
    floor = _SHRINKAGE * float((spread**2).sum()) / min(len(spread), spread.shape[1]) + 1e-9
    removed = 1 - np.sqrt(floor / (np.maximum(variances, 0) + floor))
    log_sizes = np.full((count, 2), np.nan, np.float32)
    for taxon in range(count):
        if len(sizes := np.log(diameter_um[(taxa == taxon) & (diameter_um > 0)])) >= 3:
            log_sizes[taxon] = np.median(sizes), np.hypot(sizes.std(), _SIZE_SPREAD)
    centre = (means.sum(0) + 4 * origin) / (count + 4)
    head = Head(
        centre.astype(np.float32),
        (basis @ turns * np.sqrt(removed)).astype(np.float32),
        means,
        log_sizes,
        np.zeros(count, np.float32),
    )
    head, rows = replace(head, means=head.whitened(means)), member.sum(1)
    own = (member * head.similarity(embeddings).T).sum(1) / np.maximum(rows, 1)
    return replace(head, offsets=(own - own.mean()) * rows / (rows + 20))


def calibrated(head: Head, similarity: Floats, size_fit: Floats, taxa: NDArray[Any]) -> Head:
    """Set confidence and the limit for strangers, from grains that the head was not fitted on."""
    each, trials = np.arange(len(taxa)), np.geomspace(2, 200, 40)
    # A few right answers do not prove certainty: count one error in with them (Platt 1999).
    doubt = 1 / (len(taxa) + 2)
    losses = []
    for logit_scale in trials:
        chances = softmax(similarity.astype(float) * logit_scale + size_fit)
        true = np.clip(chances[each, taxa], 1e-9, 1 - 1e-9)
        losses.append(-((1 - doubt) * np.log(true) + doubt * np.log(1 - true)).mean())
    own, right = similarity[each, taxa] - head.offsets[taxa], similarity.argmax(1) == taxa
    own = own[right] if right.sum() >= 3 else own
    least = float(np.quantile(own, _KNOWN_REFUSED))
    # The fewer and the more alike the examples, the higher that lies; later grains vary more.
    least -= 0.6 * max(least - _STRANGER_SIMILARITY, 0)
    return replace(head, logit_scale=float(trials[np.argmin(losses)]), min_similarity=least)

"""Arithmetic on a network's outputs."""

import numpy as np

from edgepollen.records import Floats


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    raised = np.exp(logits - logits.max(-1, keepdims=True, initial=-np.inf))
    return np.asarray(raised / raised.sum(-1, keepdims=True))


def unit(vectors: Floats) -> Floats:
    """Each of length 1."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))

"""The classical route as a baseline: descriptors into five classifiers and their vote."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from edgepollen.records import Floats

_WORDS = 64

Described = tuple[dict[str, Floats], Floats]


def classical_answers(
    described: Sequence[Described], taxa: Any, train: Any, test: Any
) -> dict[str, Any]:
    """Each classifier's names for the test rows. Words and scaling see only training rows."""
    words = MiniBatchKMeans(_WORDS, random_state=0).fit(
        np.concatenate([described[i][1] for i in train])
    )
    bags = [
        np.bincount(words.predict(patches), minlength=_WORDS) / len(patches)
        for _, patches in described
    ]
    families = [np.array([each[name] for each, _ in described]) for name in described[0][0]] + [
        np.sqrt(bags)
    ]
    # Each family weighs about the same, however many numbers it has.
    features = np.hstack(
        [StandardScaler().fit(f[train]).transform(f) / f.shape[1] ** 0.25 for f in families]
    )
    members = {
        "SVM": SVC(C=10),
        "random forest": RandomForestClassifier(200, random_state=0),
        "k-NN": KNeighborsClassifier(3, weights="distance"),
        "LDA": LinearDiscriminantAnalysis("lsqr", shrinkage=0.3),
        "MLP": MLPClassifier(100, alpha=0.1, solver="lbfgs", max_iter=200, random_state=0),
    }
    vote = VotingClassifier(list(members.items())).fit(features[train], taxa[train])
    answers = {
        name: vote.classes_[member.predict(features[test])]
        for name, member in vote.named_estimators_.items()
    }
    return answers | {"vote": vote.predict(features[test])}

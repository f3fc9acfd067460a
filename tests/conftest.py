import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def _taught(folder, dry):
    from edgepollen.config import MqttSettings
    from edgepollen.demo import demo_settings, teach_drawn_taxa
    from edgepollen.simulation.tape import TapeInView

    settings = demo_settings("optical", folder, MqttSettings())
    teach_drawn_taxa(settings, TapeInView((1000, 1400), 0.5, np.random.default_rng(1), dry=dry))
    return settings.models.taxa


@pytest.fixture(scope="session")
def drawn_pack(tmp_path_factory):
    """Of stained grains, as on a slide."""
    return _taught(tmp_path_factory.mktemp("pack"), dry=False)


@pytest.fixture(scope="session")
def dry_pack(tmp_path_factory):
    """Of the grains that a simulated station sees."""
    return _taught(tmp_path_factory.mktemp("pack"), dry=True)


def pytest_addoption(parser):
    parser.addoption(
        "--long", action="store_true", help="run the endurance tests at their full size"
    )


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def season(tmp_path_factory):
    """A folder with `state`, `trap.csv` and `season.pack`; the true taxa; the teaching's report."""
    from seasons import make_season

    from edgepollen.workflows.from_counts import teach_from_counts

    truth = make_season(home := tmp_path_factory.mktemp("season"))
    return home, truth, teach_from_counts(home / "state", home / "trap.csv", home / "season.pack")

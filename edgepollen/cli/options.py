"""From a command's options to a workflow's."""

from typing import Any

from edgepollen.records import Filter
from edgepollen.terminal.options import optics_from
from edgepollen.workflows.batch import Options


def options_from(given: dict[str, Any]) -> Options:
    """What a command does not offer keeps its default."""
    limits = {key: given[key] for key in Filter.__struct_fields__ if given.get(key) is not None}
    return Options(
        taxa=given.get("taxa"),
        detector=given.get("detector"),
        min_score=given.get("min_score"),
        optics=optics_from(given),
        limits=Filter(**limits),
        jobs=given.get("jobs", 1),
    )

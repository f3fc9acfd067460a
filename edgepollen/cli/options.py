"""From a command's options to a workflow's."""

from typing import Any

import click

from edgepollen.records import Filter
from edgepollen.terminal.options import optics_from, together
from edgepollen.workflows.batch import Heading, Options

heading_options = together(
    click.option(
        "--sample-id", help="The sample's name in its report.  [default: that of its folder]"
    ),
    click.option("--analyst", help="Who signs the report."),
)


def heading_from(given: dict[str, Any]) -> Heading:
    """From `heading_options`."""
    return Heading(given["sample_id"], given["analyst"])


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

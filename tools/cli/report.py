"""Print a record, as JSON or as a table of two columns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from edgepollen.terminal.output import emit, table

DATA = click.Path(path_type=Path, exists=True, file_okay=False)


def report(figures: Mapping[str, Any], as_json: bool) -> None:
    """An empty table of counts reads as "none"."""
    if as_json:
        return emit(figures)
    shown = {
        key: (", ".join(f"{k} {v}" for k, v in value.items()) or "none")
        if isinstance(value, dict)
        else value
        for key, value in figures.items()
    }
    return table(
        (),
        ((key.replace("_", " "), "–" if v is None else str(v)) for key, v in shown.items()),
        disable_numparse=True,
        maxcolwidths=[None, 90],
    )

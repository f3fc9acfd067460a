"""What commands print: JSON lines, tables and progress."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from edgepollen.records import Measurement

Item = TypeVar("Item")
json_option = click.option(
    "--json", "as_json", is_flag=True, help="One JSON object a line, and nothing else."
)


def emit(value: Any) -> None:
    """One flushed line of JSON."""
    click.echo(json.dumps(msgspec.to_builtins(value, enc_hook=str)))


def say(text: object = "", *, aside: bool = False) -> None:
    """For people. Names come from files and strangers, so control characters are not passed on."""
    shown = "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in str(text))
    # In a log, clearing and redrawing the bar around each line would only repeat it.
    if (progress := sys.modules.get("tqdm")) and sys.stderr.isatty():
        progress.tqdm.write(shown, sys.stderr if aside else sys.stdout)
        sys.stdout.flush()
    else:
        click.echo(shown, err=aside)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], **options: Any) -> None:
    """Aligned columns; None is a dash."""
    from tabulate import tabulate

    say(tabulate(rows, header, missingval="–", **options))


def with_progress(items: Iterable[Item], total: int) -> Iterable[Item]:
    """A bar on standard error, once a run has taken two seconds."""
    if total < 2:
        return items
    from tqdm import tqdm

    return tqdm(
        items,
        total=total,
        unit="file",
        delay=2,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    )


class Failures:
    """Reports bad files as they come, and sets the exit status at the end."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self.count = as_json, 0

    def progress(self, items: Iterable[Item], total: int) -> Iterable[Item]:
        """With this, it can observe a workflow."""
        return with_progress(items, total)

    def report(self, path: Path, error: object) -> None:
        """Tell of one."""
        self.count += 1
        message = str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
        if self._as_json:
            emit({"file": str(path), "error": message})
        else:
            say(f"Error: {message}", aside=True)

    def exit(self) -> None:
        """With status 1 if there were any."""
        if self.count:
            sys.exit(1)


def measurement_line(m: Measurement) -> str:
    """One row of a station's running table."""
    amount = ""
    if m.total and m.total.ci95:
        amount = f"{m.total.per_m3:7g} /m³ ({m.total.ci95[0]:g} to {m.total.ci95[1]:g})"
    elif m.total and m.total.per_cm2_day is not None:
        amount = f"{m.total.per_cm2_day:7g} /cm² a day"
    counted = f"{m.total.count:4d} grains" if m.total else f"gap: {m.quality}"
    taxa = ", ".join(f"{taxon} {count.count}" for taxon, count in m.taxa.items())
    return f"{m.sequence:4d}  {m.end:%Y-%m-%d %H:%M}Z  {counted}  {amount:30}  {taxa}".rstrip()

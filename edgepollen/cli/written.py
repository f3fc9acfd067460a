"""How `slide` and `honey` end."""

import shlex

from edgepollen.terminal.output import say
from edgepollen.workflows.samples import Result


def say_written(result: Result, *, aside: bool) -> None:
    """What was counted apart, where the report is, and how to correct it."""
    assert result.page
    if result.apart:
        apart = (f"{result.display(name)} {count}" for name, count in result.apart.most_common())
        say(f"Not pollen, counted apart: {', '.join(apart)}", aside=aside)
    say(f"Wrote {result.page} and {result.page.with_suffix('.csv')}", aside=aside)
    folder = shlex.quote(str(result.page.parent))
    say(f"To check and correct the grains: edgepollen serve {folder}", aside=aside)

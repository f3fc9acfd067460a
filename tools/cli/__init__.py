"""The workstation's command line."""

import os

from edgepollen.terminal.commands import Commands


def commands() -> Commands:
    """All of them."""
    return Commands(
        __name__,
        "train tune convert evaluate align paired bench sweep classical",
        help="Train, convert, score and time edgepollen's models.",
    )


def main() -> None:
    """`edgepollen-tools`."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    if int(os.environ.get("RANK", 0)):  # under torchrun, only the first process speaks
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        commands()(prog_name="edgepollen-tools")
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"Error: {error.name} is missing; install the tools with: pip install '.[tools]'"
        ) from None

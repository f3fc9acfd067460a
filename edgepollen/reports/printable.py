"""Printable reports: one HTML file that needs nothing beside it."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from edgepollen.version import __version__

from .rendering import rendered

_GALLERY = 60  # grains of a taxon


@dataclass(frozen=True)
class Gallery:
    """Some of a taxon's `count` grains, as JPEGs in base 64."""

    title: str
    count: int
    pictures: list[str]


def evenly(grains: Sequence[int]) -> list[int]:
    """As many as a gallery shows, from the first to the last."""
    shown = min(len(grains), _GALLERY)
    return [grains[i * (len(grains) - 1) // max(shown - 1, 1)] for i in range(shown)]


def gallery(title: str, count: int, jpegs: Iterable[bytes | None]) -> Gallery:
    """Without the pictures that are gone."""
    return Gallery(title, count, [base64.b64encode(jpeg).decode() for jpeg in jpegs if jpeg])


def report_html(
    title: str,
    facts: Mapping[str, str],
    figures: Markup,
    galleries: Sequence[Gallery],
    files: Sequence[str],
) -> str:
    """With a line to sign on."""
    parts = {"facts": facts, "figures": figures, "galleries": galleries, "files": files}
    return str(rendered("report.html", title=title, version=__version__, **parts))

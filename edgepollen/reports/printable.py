"""Printable reports: one HTML file that needs nothing beside it."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2

from edgepollen.records import Grains, Taxon
from edgepollen.version import __version__

_GALLERY = 60  # grains of a taxon


def _sampled(jpegs: Sequence[bytes]) -> list[str]:
    """Evenly from the first to the last, in base 64."""
    shown = min(len(jpegs), _GALLERY)
    rows = [i * (len(jpegs) - 1) // max(shown - 1, 1) for i in range(shown)]
    return [base64.b64encode(jpegs[row]).decode() for row in rows]


def report_html(kind: str, *, grains: Grains, taxa: Sequence[Taxon], **parts: Any) -> str:
    """Each taxon's gallery runs from the surest grain to the least sure, evenly sampled."""
    assert grains.crops is not None
    sureness = grains.scores if grains.confidence is None else grains.confidence
    crops = defaultdict(list)
    for row in (-sureness).argsort(kind="stable"):
        crops["" if grains.taxa is None else grains.taxa[row]].append(grains.crops[row])
    galleries = [
        (taxon, len(jpegs), _sampled(jpegs))
        for taxon, jpegs in sorted(crops.items(), key=lambda pair: -len(pair[1]))
    ]
    display = {taxon.name: taxon.display for taxon in taxa}
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return pages.get_template(f"{kind}.html").render(
        galleries=galleries,
        shown=lambda name: display.get(name) or name or "Grains",
        version=__version__,
        **parts,
    )

"""Printable reports: one HTML file that needs nothing beside it."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2

from edgepollen import __version__
from edgepollen.records import Grains, Taxon

_GALLERY = 60  # grains of a taxon


def report_html(kind: str, *, grains: Grains, taxa: Sequence[Taxon], **parts: Any) -> str:
    """Each taxon's gallery runs from the surest grain to the least sure, evenly sampled."""
    assert grains.crops is not None
    sureness = grains.scores if grains.confidence is None else grains.confidence
    crops = defaultdict(list)
    for row in (-sureness).argsort(kind="stable"):
        crops["" if grains.taxa is None else grains.taxa[row]].append(grains.crops[row])
    galleries = [
        (
            taxon,
            len(all),
            [
                base64.b64encode(all[i * (len(all) - 1) // max(shown - 1, 1)]).decode()
                for i in range(shown)
            ],
        )
        for taxon, all in sorted(crops.items(), key=lambda pair: -len(pair[1]))
        for shown in [min(len(all), _GALLERY)]
    ]
    display = {taxon.name: taxon.display for taxon in taxa}
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return pages.get_template(f"{kind}.html").render(
        galleries=galleries,
        shown=lambda name: display.get(name) or name or "Grains",
        version=__version__,
        **parts,
    )

"""A reference sample: a known plant, shaken over the inlet when the dashboard asks for it."""

import contextlib
from dataclasses import replace
from typing import Literal

from edgepollen.errors import StorageError
from edgepollen.records import Mode
from edgepollen.storage.state import REFERENCE, ReferenceRequest
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import plain_taxon
from edgepollen.taxa.reference import examples_in
from edgepollen.vision.backbone import Backbone

from .cycle import Cycle
from .recorder import Outcome, despite_the_disk

_MINUTES = 2.0


def wanted_reference(store: Store) -> str | None:
    """The taxon of which one is asked for."""
    with contextlib.suppress(StorageError):
        request = store.state.get(REFERENCE)
        if request and request.step != "done":
            return request.taxon
    return None


def take_reference(store: Store, cycle: Cycle, name: str, mode: Mode) -> Outcome:
    """On a fresh place, which is left again afterwards. It never counts as air."""

    def tell(step: Literal["shake", "done"], result: str = "") -> None:
        with despite_the_disk():
            store.state.set(REFERENCE, ReferenceRequest(name, step, result))

    taxon = plain_taxon(name)
    with despite_the_disk():
        taxon = store.taxa.all().get(name, taxon)
    cycle.advance()
    outcome = cycle.measure(_MINUTES, pumping=lambda: tell("shake"))
    if outcome.grains is None:
        tell("done", f"It failed: {outcome.quality}.")
    else:
        outcome.grains = examples_in(outcome.grains, taxon, Backbone(mode))
        outcome.reference = name
        tell("done", f"{len(outcome.grains.pollen)} grains were taken as examples.")
    cycle.measure(_MINUTES)  # draws in what still hangs in the air
    cycle.advance()
    return replace(outcome, quality="reference")

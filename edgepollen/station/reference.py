"""A reference sample: a known plant, shaken over the inlet when the dashboard asks for it.

It is stored whole, together with the word that it is done, or not at all.
"""

import contextlib

from edgepollen.errors import CycleError, InstrumentError, StorageError
from edgepollen.instrument.parts import Instrument
from edgepollen.records import Mode
from edgepollen.storage.state import MEMORY, PURGE, REFERENCE, ReferenceRequest
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import plain_taxon
from edgepollen.taxa.reference import examples_in
from edgepollen.vision.backbone import Backbone

from .cycle import Cycle
from .recorder import Outcome, despite_the_disk

_MINUTES = 2.0


def _request(store: Store) -> ReferenceRequest | None:
    with contextlib.suppress(StorageError):
        return store.state.get(REFERENCE)
    return None


def wanted_reference(store: Store) -> str | None:
    """The taxon of which one is asked for."""
    request = _request(store)
    return request.taxon if request and request.step == "wait" else None


def clear_the_air(store: Store, cycle: Cycle) -> None:
    """After a plant was shaken, whatever came of it. A sample that a restart cut short is void."""
    with despite_the_disk():
        request = _request(store)
        if not store.state.get(PURGE) and not (request and request.step == "shake"):
            return
        cycle.purge(_MINUTES)
        with store.transaction():
            if (request := _request(store)) and request.step == "shake":
                told = "It was cut short, and nothing was kept. Start it again."
                store.state.set(REFERENCE, ReferenceRequest(request.taxon, "done", told))
            store.state.set(MEMORY, cycle.memory)
            store.state.set(PURGE, None)


def take_reference(
    store: Store, cycle: Cycle, instrument: Instrument, name: str, mode: Mode
) -> Outcome:
    """It never counts as air. The recorder keeps its grains if the request still stands."""
    request = ReferenceRequest(name)

    def announce() -> None:
        nonlocal request
        try:
            with store.transaction():
                if _request(store) != request:
                    raise CycleError("reference", "the sample was cancelled")
                if instrument.shake:
                    instrument.shake(name)
                store.state.set(PURGE, True)
                store.state.set(REFERENCE, ReferenceRequest(name, "shake"))
        except (InstrumentError, StorageError) as error:
            raise CycleError(str(error), "no reference sample was taken") from None
        request = ReferenceRequest(name, "shake")

    outcome = cycle.collect(_MINUTES, lambda: _request(store) != request, announce)
    result = f"It failed: {outcome.quality.replace('_', ' ')}."
    if outcome.grains is not None:
        taxon = plain_taxon(name)
        with despite_the_disk():
            taxon = store.taxa.all().get(name, taxon)
        outcome.grains = examples_in(outcome.grains, taxon, Backbone(mode))
        result = f"{len(outcome.grains.pollen)} grains were taken as examples."
    outcome.quality = "reference"
    outcome.reference = request, ReferenceRequest(name, "done", result)
    return outcome

"""The examples from which the dashboard teaches: those of the configured pack, and named grains."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from edgepollen.errors import ModelError
from edgepollen.records import UNKNOWN
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.grains import PERSON, StoredGrain
from edgepollen.storage.state import Key
from edgepollen.storage.store import Store
from edgepollen.taxa.namer import is_classifier, pack_path
from edgepollen.taxa.pack import Example, example_jpegs, listed_examples
from edgepollen.taxa.teaching import REVIEWED

_REMOVED = Key("removed_examples", list[str])  # by their pictures' digests
_MOST_OF_A_TAXON = 400  # named grains, the newest


@dataclass(frozen=True)
class PackExample:
    """One of the configured pack's. A removed one is left out of the next teaching."""

    number: int
    source: str
    removed: bool


def _digest(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:16]


def _pack(store: Store) -> Path:
    if not store.site.pack:
        raise ModelError("No pack is in use here.")
    return pack_path(store.site.pack)


def _listed(store: Store) -> list[Example]:
    """Without pictures, and under their taxa's present names."""
    if not store.site.pack or is_classifier(path := _pack(store)):
        return []
    renamed = store.taxa.renamed()
    return [structs.replace(e, taxon=renamed.get(e.taxon, e.taxon)) for e in listed_examples(path)]


def pack_example_taxa(store: Store) -> list[str]:
    """Each example's taxon. None, if the pack keeps none or its file is gone."""
    with contextlib.suppress(ModelError):
        return [example.taxon for example in _listed(store)]
    return []


def pack_examples(store: Store, taxon: str, skip: int, most: int) -> list[PackExample]:
    """A page of one taxon's."""
    listed, removed = _listed(store), set(store.state.get(_REMOVED) or ())
    numbers = [n for n, example in enumerate(listed) if example.taxon == taxon][skip : skip + most]
    jpegs = example_jpegs(_pack(store), numbers) if numbers else []
    return [
        PackExample(number, listed[number].source, _digest(jpeg) in removed)
        for number, jpeg in zip(numbers, jpegs, strict=True)
    ]


def example_picture(store: Store, number: int) -> bytes:
    """As a JPEG."""
    return example_jpegs(_pack(store), [number])[0]


def remove_example(store: Store, number: int, *, removed: bool = True) -> None:
    """Leave it out of the next teaching, or take it back in. The pack's own file is not changed."""
    digest = _digest(example_picture(store, number))
    with store.transaction():
        others = [other for other in store.state.get(_REMOVED) or () if other != digest]
        store.state.set(_REMOVED, [*others, digest] if removed else others)


def kept_pack_examples(store: Store) -> list[Example]:
    """With their pictures."""
    listed, removed = _listed(store), set(store.state.get(_REMOVED) or ())
    jpegs = example_jpegs(_pack(store), range(len(listed))) if listed else []
    return [
        structs.replace(example, jpeg=jpeg)
        for example, jpeg in zip(listed, jpegs, strict=True)
        if example.taxon != UNKNOWN and _digest(jpeg) not in removed
    ]


def _is_coarse(grain: StoredGrain) -> bool:
    """A person added it where only a preview was left, which is too coarse to be measured too."""
    return grain.found_by == PERSON and not grain.shape


def labelled_examples(store: Store) -> list[Example]:
    """The grains that people have named."""
    return [
        Example(label, f"{REVIEWED}{grain.grain}", grain.diameter_um, jpeg)
        for label in store.grains.label_counts()
        if label != UNKNOWN
        for grain in store.grains.labelled(label, NO_LIMIT, _MOST_OF_A_TAXON)
        if not _is_coarse(grain) and (jpeg := store.grains.crop(grain.grain))
    ]

"""Reviewing stored grains: group look-alikes, name them, and teach a pack from the names."""

import hashlib
import threading
from collections import Counter
from collections.abc import Sequence

import cachetools
import msgspec
import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded
from edgepollen.records import RESERVED_NAMES, Floats, Taxon
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.state import TAUGHT, Key, TaughtPack
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import plain_taxon, same_name
from edgepollen.taxa.groups import look_alikes
from edgepollen.taxa.namer import is_classifier, pack_path
from edgepollen.taxa.pack import Example, load_pack, save_pack
from edgepollen.taxa.teaching import FEWEST_EXAMPLES, REVIEWED, Report, teach
from edgepollen.vision.backbone import Backbone

from .packs import digest_of
from .results import refresh_folder

REPORT = Key("report", Report)  # of the last teaching
_MOST_OF_A_TAXON = 400  # the newest
_one_backbone = threading.Lock()  # a Pi has memory for one at work beside the station's
_embeddings: cachetools.LRUCache[bytes, Floats] = cachetools.LRUCache(1000)


def taxon_named(store: Store, typed: str) -> str:
    """The taxon that has this name or display name in any case, or else a new one."""
    name = same_name(typed)
    if not name:
        raise SettingError("Type the plant's name first.")
    if name.casefold() in RESERVED_NAMES:
        raise SettingError(f"{name} cannot name a taxon.")
    for taxon in store.taxa.all().values():
        if name.casefold() in (taxon.name.casefold(), taxon.display.casefold()):
            return taxon.name
    describe_taxon(store, plain_taxon(name))
    return name


def name_grains(store: Store, grains: Sequence[int], name: str) -> int:
    """Give grains a name, and revise every result that holds them. Returns how many there were.

    Args:
        store: A station's state folder, or one that `analyze --out` wrote.
        grains: Their numbers in the store.
        name: A taxon, which is made if it is new; or "not pollen".
    """
    change = store.corrections.label(grains, taxon_named(store, name))
    refresh_folder(store, change.frames)
    return change.grains


def undo_naming(store: Store) -> int:
    """Take back the last `name_grains`. Returns how many grains it had named."""
    change = store.corrections.undo()
    refresh_folder(store, change.frames)
    return change.grains


def describe_taxon(store: Store, taxon: Taxon) -> None:
    """Add a taxon, or change what is said of it. If it is not pollen, its grains cease to count."""
    refresh_folder(store, store.corrections.describe([taxon]).frames)


def _embedding(jpeg: bytes, backbone: Backbone) -> Floats:
    key = backbone.id.encode() + hashlib.sha256(jpeg).digest()
    if key not in _embeddings:
        _embeddings[key] = backbone.embed_crops([decoded(jpeg)], 0)[0]
    return _embeddings[key]


def group_look_alikes(store: Store, grains: Sequence[StoredGrain]) -> list[list[StoredGrain]]:
    """The largest group first. Grains whose pictures are gone are left out."""
    seen = [(grain, jpeg) for grain in grains if (jpeg := store.grains.crop(grain.grain))]
    with _one_backbone:
        backbone = Backbone(store.site.mode)
        embeddings = np.array([_embedding(jpeg, backbone) for _, jpeg in seen])
    sizes = np.array([max(g.x1 - g.x0, g.y1 - g.y0, 1) for g, _ in seen])
    groups = look_alikes(embeddings, backbone.origin, sizes)
    return [[seen[row][0] for row in group] for group in groups]


def _examples_of_pack(pack: str, replace: bool) -> Sequence[Example]:
    path = pack_path(pack)
    examples = () if is_classifier(path) else load_pack(path, examples=True).examples
    if not examples and not replace:
        raise SettingError(
            f"{path.name} keeps no examples, so the new pack would know only the taxa named"
            " here. Tick the box to accept that."
        )
    return examples


def _labelled_examples(store: Store) -> list[Example]:
    return [
        Example(label, f"{REVIEWED}{grain.grain}", grain.diameter_um, jpeg)
        for label in store.grains.label_counts()
        for grain in store.grains.labelled(label, NO_LIMIT, _MOST_OF_A_TAXON)
        if (jpeg := store.grains.crop(grain.grain))
    ]


def teach_from_labels(store: Store, *, replace: bool = False) -> tuple[Report, list[str]]:
    """Make a pack from the configured pack's examples and the grains that people have named.

    It is in use from the station's next cycle on. Each teaching writes a new file, so that none
    that a user has shared or kept is overwritten. Returns the report, and the taxa left out for
    too few examples.

    Args:
        store: A station's state folder, or one that `analyze --out` wrote.
        replace: Go on even if the configured pack keeps no examples.
    """
    site, taxa = store.site, store.taxa.all()
    base_digest = digest_of(site.pack)
    examples = list(_examples_of_pack(site.pack, replace)) if site.pack else []
    examples += _labelled_examples(store)
    counts = Counter({example.jpeg: example.taxon for example in examples}.values())
    few = sorted(name for name, count in counts.items() if count < FEWEST_EXAMPLES)
    if not any(taxa.get(name, Taxon(name)).pollen for name in counts if name not in few):
        raise SettingError(f"Name at least {FEWEST_EXAMPLES} grains of one plant first.")
    with _one_backbone:
        enough = [example for example in examples if example.taxon not in few]
        pack, report = teach(enough, taxa, Backbone(site.mode))
    file = f"packs/{pack.id}.pack"
    save_pack(pack, store.folder / file)
    with store.transaction():
        store.state.set(TAUGHT, TaughtPack(file, site.pack, base_digest))
        store.state.set(REPORT, report)
        store.set_site(msgspec.structs.replace(site, taxa=pack.taxa))
    return report, few

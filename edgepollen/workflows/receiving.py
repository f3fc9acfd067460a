"""Taking in a pack from the hub or from an upload. Until it has passed, the old one stays."""

import hashlib
import shutil
from pathlib import Path

import msgspec

from edgepollen.atomic import replacing
from edgepollen.errors import ModelError
from edgepollen.pictures.files import decoded
from edgepollen.records import Mode, Taxon
from edgepollen.storage.state import RECEIVED, TAUGHT, ReceivedPack
from edgepollen.storage.store import Store
from edgepollen.taxa.namer import load_namer
from edgepollen.taxa.pack import STRANGERS, load_pack

from .packs import digest_of, pack_in_use

_TRIED = 40  # of its examples
_LEAST_RIGHT = 0.5  # a sound pack names nearly all of its own examples


def tested_taxa(file: Path, mode: Mode | None) -> tuple[Taxon, ...]:
    """Those of a pack that loads, suits this mode, and names the grains that it was taught with."""
    examples = load_pack(file, examples=True).examples
    examples = tuple(example for example in examples if not example.taxon.startswith(STRANGERS))
    if not examples:
        raise ModelError(f"{file}: it keeps no examples, so it cannot be tested")
    tried = examples[:: -(-len(examples) // _TRIED)]
    del examples
    namer = load_namer(file, mode)
    names = namer.name_all([decoded(example.jpeg) for example in tried])
    right = sum(name.best == example.taxon for name, example in zip(names, tried, strict=True))
    if right < _LEAST_RIGHT * len(tried):
        raise ModelError(
            f"{file}: it failed its self-test, and named {right} of {len(tried)} of its own"
            " examples; teach it again"
        )
    return namer.taxa


def receive_pack(store: Store, file: Path, name: str) -> str:
    """Test a pack, and put it to work from the next cycle on. Returns what to tell the sender.

    The change is one commit, so a kill leaves the old pack or the new one.

    Args:
        store: A station's state folder, or one that `analyze --out` wrote.
        file: The pack, which is copied.
        name: What people call it.
    """
    try:
        taxa = tested_taxa(file, store.site.mode)
    except ModelError as error:
        raise ModelError(f"{str(error).replace(str(file), name)}. The old pack stays.") from None
    with file.open("rb") as source:
        kept = f"packs/{hashlib.file_digest(source, 'sha256').hexdigest()[:16]}.pack"
        source.seek(0)
        with replacing(store.folder / kept, "wb") as copy:
            shutil.copyfileobj(source, copy)
    with store.transaction():
        site, old = store.site, store.state.get(RECEIVED)
        if old and site.pack == old.path(store.folder):
            configured, digest = old.configured, old.configured_digest
        else:
            configured, digest, old = site.pack, digest_of(site.pack), None
        earlier = old and msgspec.structs.replace(old, earlier=None, taught=None)
        new = ReceivedPack(kept, name, configured, digest, earlier, store.state.get(TAUGHT))
        store.state.set(RECEIVED, new)
        store.state.set(TAUGHT, None)
        in_use = str(pack_in_use(store, configured))
        store.set_site(
            msgspec.structs.replace(site, pack=new.path(store.folder), taxa=taxa, in_use=in_use)
        )
    return f"{name} passed its self-test. It names {len(taxa)} taxa from the next cycle on."

"""A taxon pack's file: a ZIP archive of JSON, plain numbers and JPEGs; once tuned, networks too."""

import hashlib
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from edgepollen.atomic import replacing
from edgepollen.errors import ModelError, StorageError
from edgepollen.records import Mode, Taxon
from edgepollen.vision.network import BAD_ARCHIVE, member

from .head import Head

MOST_EXAMPLES = 50_000
MOST_TAXA = 1000
MOST_VIEWS = 4  # of a doubtful grain, in naming and so in calibrating a head too
STRANGERS = "unknown/"  # with a number, the "taxon" of examples of what must stay unknown
_MOST_NETWORK_BYTES = 50_000_000
_ARRAYS = ("centre", "directions", "means", "log_sizes")

Role = Literal["backbone", "verifier"]


class Example(msgspec.Struct, frozen=True):
    """A grain that a pack was taught with."""

    taxon: str
    source: str  # where it came from, for people
    diameter_um: Annotated[float, msgspec.Meta(gt=0)] | None = None
    jpeg: bytes = b""
    tuned_on: bool = False  # the pack's own backbone was trained on it


class _Format(msgspec.Struct):
    format: int


class _Index(
    _Format,
    omit_defaults=True,
    rename={"logit_scale": "sharpness", "min_similarity": "least_likeness", "offsets": "leads"},
):
    """pack.json."""

    mode: Mode
    backbone: str
    taxa: Annotated[list[Taxon], msgspec.Meta(min_length=1, max_length=MOST_TAXA)]
    logit_scale: float
    min_similarity: float
    examples: Annotated[list[Example], msgspec.Meta(max_length=MOST_EXAMPLES)]
    offsets: list[float] = []  # none: all 0
    # Format 2. A pack that needs neither is written as format 1.
    strangers: Annotated[int, msgspec.Meta(ge=0, le=MOST_TAXA)] = 0  # classes after the taxa
    networks: dict[Role, str] = {}  # each one's checksum


@dataclass(frozen=True)
class Pack:
    """`backbone` is the id of the one that the head was fitted on."""

    mode: Mode
    backbone: str
    taxa: tuple[Taxon, ...]
    head: Head
    examples: tuple[Example, ...] = ()
    networks: dict[Role, bytes] = field(default_factory=dict)  # in place of the shipped ones

    @property
    def id(self) -> str:
        """Changes with all that changes a result: all that is stored but the examples."""
        digest = hashlib.sha256(msgspec.json.encode(_index_of(self, [])))
        for name in _ARRAYS:
            digest.update(_stored(self.head, name))
        return digest.hexdigest()[:12]


def _index_of(pack: Pack, examples: list[Example]) -> _Index:
    strangers = len(pack.head.means) - len(pack.taxa)
    return _Index(
        2 if strangers or pack.networks else 1,
        pack.mode,
        pack.backbone,
        list(pack.taxa),
        pack.head.logit_scale,
        pack.head.min_similarity,
        examples,
        pack.head.offsets.astype(float).round(4).tolist(),
        strangers,
        {role: hashlib.sha256(file).hexdigest() for role, file in sorted(pack.networks.items())},
    )


def _stored(head: Head, array: str) -> bytes:
    return getattr(head, array).astype("<f2").tobytes()


def save_pack(pack: Pack, path: Path) -> None:
    """An older file stays until the new one is whole."""
    listed = [msgspec.structs.replace(example, jpeg=b"") for example in pack.examples]
    index = msgspec.json.encode(_index_of(pack, listed))
    try:
        with replacing(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("pack.json"), index, zipfile.ZIP_DEFLATED)
            for name in _ARRAYS:
                archive.writestr(zipfile.ZipInfo(f"{name}.f16"), _stored(pack.head, name))
            for role, network in pack.networks.items():
                archive.writestr(zipfile.ZipInfo(f"{role}.tflite"), network)
            for number, example in enumerate(pack.examples):
                archive.writestr(zipfile.ZipInfo(f"examples/{number}.jpg"), example.jpeg)
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from None


def load_pack(path: Path, *, examples: bool = False) -> Pack:
    """Its examples are read only if they are asked for."""
    try:
        with zipfile.ZipFile(path) as archive:
            text = member(archive, "pack.json", 50_000_000)
            if msgspec.json.decode(text, type=_Format).format not in (1, 2):
                raise ModelError(f"{path}: made by a newer edgepollen; upgrade this one")
            index = msgspec.json.decode(text, type=_Index)
            centre, directions, means, log_sizes = (
                np.frombuffer(member(archive, f"{name}.f16", 20_000_000), "<f2").astype(np.float32)
                for name in _ARRAYS
            )
            if examples and sum(info.file_size for info in archive.infolist()) > 10**9:
                raise ValueError
            kept = [
                msgspec.structs.replace(example, jpeg=member(archive, f"examples/{number}.jpg"))
                for number, example in enumerate(index.examples if examples else ())
            ]
            networks = {
                role: member(archive, f"{role}.tflite", _MOST_NETWORK_BYTES)
                for role in index.networks
            }
        count, width = len(index.taxa) + index.strangers, len(centre)
        shaped = (
            directions.reshape(width, -1),
            means.reshape(count, width),
            log_sizes.reshape(count, 2),
            np.array(index.offsets or [0] * count, np.float32).reshape(count),
        )
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or 'the pack is damaged'}") from None
    except BAD_ARCHIVE:
        raise ModelError(
            f"{path}: damaged, or not a taxon pack; make one with `edgepollen teach`"
        ) from None
    head = Head(centre, *shaped, index.logit_scale, index.min_similarity)
    return Pack(index.mode, index.backbone, tuple(index.taxa), head, tuple(kept), networks)


def listed_examples(path: Path) -> list[Example]:
    """A pack's, without their pictures."""
    try:
        with zipfile.ZipFile(path) as archive:
            return msgspec.json.decode(
                member(archive, "pack.json", 50_000_000), type=_Index
            ).examples
    except (OSError, *BAD_ARCHIVE):
        raise ModelError(f"{path}: the pack cannot be read") from None


def example_jpegs(path: Path, numbers: Iterable[int]) -> list[bytes]:
    """The pictures of some of `listed_examples`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > 10**9:
                raise ValueError
            return [member(archive, f"examples/{number}.jpg") for number in numbers]
    except (OSError, *BAD_ARCHIVE):
        raise ModelError(f"{path}: an example's picture is missing or damaged") from None

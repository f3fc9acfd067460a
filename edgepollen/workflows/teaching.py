"""Make a taxon pack from one folder of pictures for each taxon."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgepollen.config import OpticsSettings
from edgepollen.errors import ModelError, PictureError, SettingError
from edgepollen.pictures.folders import stacks_in
from edgepollen.pictures.reader import Reader
from edgepollen.records import Grains, Mode, Taxon
from edgepollen.taxa.descriptions import plain_taxon, read_taxa, same_name, taxa_file
from edgepollen.taxa.namer import backbone_for, pack_path
from edgepollen.taxa.pack import Example, Pack, load_pack, save_pack
from edgepollen.taxa.reference import DUST_SCORE, as_examples, examples_in
from edgepollen.taxa.teaching import REVIEWED, Report, example_of, teach
from edgepollen.vision.backbone import Backbone

from .batch import Batch, Observer, Options, Strict
from .crops import SingleGrains, pictures_of

_MOST_FROM_FRAMES = 300  # examples of a taxon: more add time and no accuracy
_SMALLEST_FRAME_PX = 320  # anything smaller is a crop
_LARGEST_GRAIN = 0.4  # of a frame's shorter side; a crop's one grain fills more
_SURE_SCORE = 0.6  # a frame has such a grain; a crop shows only doubtful parts of its own


def source_of(path: Path, root: Path) -> str:
    """For people, and no more of the teacher's disk than the pack needs to give away."""
    return str(path.relative_to(root)).encode(errors="replace").decode()


def _from_frames(
    files: list[Path], taxon: Taxon, root: Path, batch: Batch, backbone: Backbone
) -> list[Example]:
    parts, sources = [], []
    batch.analyzer.min_score = None if taxon.pollen else DUST_SCORE
    for path, finding in batch.each(files, batch.finding):
        boxes = finding.grains.boxes
        whole = finding.grains[((boxes[:, :2] > 0) & (boxes[:, 2:] < finding.size)).all(1)]
        parts.append(whole)
        sources += [f"{source_of(path, root)} at {x:.0f},{y:.0f}" for x, y in whole.centres]
    if not sources:
        return []
    if any(part.diameter_um is None for part in parts):
        parts = [replace(part, diameter_um=None) for part in parts]
    grains = Grains.joined([replace(part, plane=None) for part in parts])
    grains = examples_in(grains, taxon, backbone)
    rows = np.flatnonzero(grains.rejected == "")
    rows = rows[:: len(rows) // (_MOST_FROM_FRAMES + 1) + 1]
    return as_examples(grains[rows], taxon.name, [sources[row] for row in rows])


def examples_from_crops(
    files: list[Path], taxon: Taxon, root: Path, single: SingleGrains, observer: Observer
) -> list[Example]:
    """One from each file that can be read."""
    examples = []
    for file in files:
        try:
            crop, diameter_um = single.read(file)
        except PictureError as error:
            observer.report(file, error)
        else:
            examples.append(example_of(crop, taxon.name, source_of(file, root), diameter_um))
    return examples


def _is_frame(path: Path, taxon: Taxon, batch: Callable[[], Batch]) -> bool:
    """A frame has grains that are small beside it; a crop is filled by its one grain."""
    with Reader(path) as reader:
        if min(reader.width, reader.height) < _SMALLEST_FRAME_PX:
            return False
    batch().analyzer.min_score = None if taxon.pollen else DUST_SCORE
    finding = batch().finding(path)
    sizes = finding.grains.pollen.sides.max(1, initial=0)
    if not len(sizes) or sizes.max() >= _LARGEST_GRAIN * min(finding.size):
        return False
    return not taxon.pollen or bool(finding.grains.scores.max() > _SURE_SCORE)


def are_frames(files: list[Path], taxon: Taxon, batch: Callable[[], Batch]) -> bool:
    """By three of them."""
    for path in files[:: len(files) // 3 + 1]:
        try:
            if not _is_frame(path, taxon, batch):
                return False
        except PictureError:
            continue  # it is reported when its turn comes
    return True


def pack_to_extend(extend: Path | str, mode: Mode) -> Pack:
    """With its examples."""
    base = load_pack(pack_path(extend), examples=True)
    if not base.examples:
        raise ModelError(f"{extend}: it keeps no examples, so it cannot be extended")
    if base.mode != mode:
        raise ModelError(f"{extend}: extend it with --mode {base.mode}")
    return base


def described_in(folder: Path, taxa: dict[str, Taxon]) -> dict[str, Taxon]:
    """What the folder's taxa.toml says of these taxa."""
    if not (path := taxa_file(folder)):
        return {}
    described = read_taxa(path)
    if strangers := described.keys() - taxa.keys():
        raise SettingError(f"{path}: there is no folder for {', '.join(sorted(strangers))}")
    return described


def check_nothing_lost(out: Path, new: Pack) -> None:
    """Before a new pack overwrites the one at `out`."""
    old = load_pack(out, examples=True)
    lost = {taxon.name for taxon in old.taxa} - {taxon.name for taxon in new.taxa}
    gone = set(old.examples) - set(new.examples)
    lost |= {example.taxon for example in gone if example.source.startswith(REVIEWED)}
    if lost:
        raise SettingError(
            f"{out} has examples of {', '.join(sorted(lost))} that would be lost; give --extend"
            f" {out}, or --replace"
        )


def teach_folders(
    folder: Path | str | None,
    out: Path | str,
    optics: OpticsSettings | None = None,
    *,
    extend: Path | str | Sequence[Path | str] = (),
    frames: bool | None = None,
    stack: bool = False,
    overwrite: bool = False,
    observer: Observer | None = None,
) -> Report:
    """What `edgepollen teach` does. Returns how well the new pack names its own examples.

    Args:
        folder: Has a sub-folder of pictures for each taxon, and may have a taxa.toml.
        out: The pack's file.
        optics: The pictures' scale, or the holograms' geometry.
        extend: A pack, or several, whose examples to start from. `folder` may then be None.
        frames: True if the pictures are whole frames of one plant each, False if they are single
            grains. With None, that is judged for each taxon.
        stack: Below a taxon's folder, the pictures of each folder are one focus stack.
        overwrite: Replace `out` even if it has examples that would be lost.
        observer: Is told of progress and of bad files.
    """
    optics = optics or OpticsSettings()
    observer = observer or Strict()
    packs = [extend] if isinstance(extend, Path | str) else extend
    bases = [pack_to_extend(pack, optics.mode) for pack in packs]
    examples = [example for base in bases for example in base.examples]
    inside = sorted(Path(folder).iterdir()) if folder else []
    folders = [path for path in inside if path.is_dir() and not path.name.startswith((".", "__"))]
    if not folders and not bases:
        raise SettingError("give a FOLDER that has one sub-folder of pictures for each taxon")
    names = [same_name(source_of(path, path.parent)) for path in folders]
    taxa = {name: plain_taxon(name) for name in names}
    taxa |= {taxon.name: taxon for base in bases for taxon in base.taxa}
    if folder:
        taxa |= described_in(Path(folder), taxa)
        for stray in itertools.chain(*stacks_in(Path(folder))):
            if not optics.background or stray.absolute() != optics.background.absolute():
                observer.report(stray, PictureError("in no taxon's folder; move it into one"))

    networks = next((base.networks for base in bases if base.networks), {})
    backbone = backbone_for(optics.mode, out, networks)
    single = SingleGrains(optics)
    batch = functools.cache(lambda: Batch(Options(optics=optics), observer))
    may_be_frames = optics.mode == "optical" or optics.wavelength_nm is not None
    for name, path in observer.progress(zip(names, folders, strict=True), len(folders)):
        files, taxon = pictures_of([path], optics, stack), taxa[name]
        if frames or (frames is None and may_be_frames and are_frames(files, taxon, batch)):
            found = _from_frames(files, taxon, path.parent, batch(), backbone)
        else:
            found = examples_from_crops(files, taxon, path.parent, single, observer)
        examples += found

    if not examples:
        raise SettingError(f"{folder}: no grains found in its sub-folders; add pictures")
    pack, report = teach(examples, taxa, backbone, networks)
    if Path(out).exists() and not overwrite:
        check_nothing_lost(Path(out), pack)
    save_pack(pack, Path(out))
    empty = {name: 0 for name in names if name not in report.examples}
    return replace(report, too_few=empty | report.too_few)

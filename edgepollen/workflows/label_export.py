"""A sample's boxes and names for other programs, and named grains as folders of crops."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
import tomlkit

from edgepollen.atomic import staged
from edgepollen.errors import PictureError, SettingError
from edgepollen.labels import coco, qupath, yolo
from edgepollen.labels.marks import UNNAMED, Mark, Marked, Origin
from edgepollen.pictures.files import write_picture
from edgepollen.records import SPORE, UNKNOWN
from edgepollen.storage.frames import Frame
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.samples import Sample
from edgepollen.storage.store import Store

from .batch import Observer, Strict
from .paths import output_names
from .viewing import FramePicture

Format = Literal["qupath", "coco", "yolo", "crops"]
_NO_FILE_NAME = r'[\x00-\x1f/\\:*?"<>|]|^[._]|[. ]$'  # on some system, or passed over by `teach`


def chosen_sample(store: Store, sample_id: str | None) -> Sample:
    """The newest with this id. With None, the only one."""
    samples = [sample for sample in store.samples.all() if sample.finished]
    if not samples:
        raise SettingError(
            f"{store.folder} has no sample; give a folder of `slide`, `honey` or `analyze --out`"
        )
    named = [sample for sample in samples if sample_id in (None, sample.name)]
    if sample_id and not named:
        named = [sample for sample in samples if sample_id == sample.output]
    if len(named) != 1:
        names = ", ".join(f"{s.name} ({s.output})" if s.output else s.name for s in samples)
        raise SettingError(f"give --sample, with the id or the report's name of one of: {names}")
    return named[0]


def named_frames(store: Store, sample: Sample) -> dict[str, Frame]:
    """By their files' names, from the folder that holds them all."""
    frames = {
        Path(frame.source or frame.name): frame for frame in store.frames.of_sample(sample.sample)
    }
    names = output_names(list(frames), Path()) if frames else {}
    return {names[path]: frame for path, frame in frames.items()}


def marks_of(store: Store, frame: Frame) -> Iterator[tuple[StoredGrain, Mark | None]]:
    """Each grain as it is exported. What the filter rejected is no label, and has None."""
    grains, not_pollen = store.grains.of_frame(frame.frame), store.taxa.not_pollen()
    originals = {g.grain: g for g in store.grains.get([g.same_as for g in grains if g.same_as])}
    for grain in grains:
        same = originals.get(grain.same_as) if grain.same_as else grain
        if not same or (not same.label and same.rejected not in ("", SPORE)):
            yield grain, None
            continue
        name = same.label or same.rejected or same.name or UNNAMED
        origin = Origin(name, bool(same.label), same.confidence and round(same.confidence, 4))
        pollen = name != SPORE and name not in not_pollen
        yield grain, Mark(grain.box, name, pollen, grain.plane, origin, grain.diameter_um)


def _write_crops(store: Store, frames: list[Frame], folder: Path, *, unchecked: bool) -> int:
    taxa, described, count = store.taxa.known(), {}, 0
    for grain in (g for frame in frames for g in store.grains.of_frame(frame.frame)):
        name = grain.label or (grain.name if unchecked and not grain.rejected else None)
        if name in (None, UNKNOWN) or grain.same_as or not (jpeg := store.grains.crop(grain.grain)):
            continue
        own = re.sub(_NO_FILE_NAME, "-", str(name)).encode()[:200].decode(errors="ignore")
        (folder / own).mkdir(exist_ok=True)
        (folder / own / f"{grain.grain}.jpg").write_bytes(jpeg)
        count += 1
        if name in taxa:
            facts = msgspec.to_builtins(taxa[name]) | {"pollen": taxa[name].pollen}
            described[own] = {key: value for key, value in facts.items() if key != "name"}
    if not count:
        raise SettingError("no grain has been named by a person; give --all for a pack's names too")
    (folder / "taxa.toml").write_text(tomlkit.dumps(described), "utf-8")
    return count


def _with_its_picture(store: Store, frame: Frame, picture: Marked, folder: Path) -> None:
    source = FramePicture(store, frame)
    if source.is_preview:
        raise PictureError("its file has moved or changed")
    if (overview := source.overview()).shape[1] < source.width:
        raise PictureError("a scan is too large to train on; export it as coco or qupath")
    write_picture(yolo.picture_path(folder, picture), overview)


def export_labels(
    store: Store,
    format: Format,
    out: Path | str,
    *,
    sample_id: str | None = None,
    unchecked: bool = False,
    observer: Observer | None = None,
) -> int:
    """What `edgepollen labels export` does. Returns how many boxes or crops it wrote.

    Args:
        store: A folder that `slide`, `honey` or `analyze --out` wrote. For crops, a station's too.
        format: "qupath", "coco", "yolo", or "crops" for one folder a taxon, as `teach` takes them.
        out: A new or empty folder.
        sample_id: Which sample, if there are several. Crops are of all, unless one is named.
        unchecked: Among the crops, those that only a pack has named too.
        observer: Is told of progress and of pictures that are left out.
    """
    out, observer = Path(out).absolute(), observer or Strict()
    if out.exists() and any(out.iterdir()):
        raise SettingError(f"{out} is not empty; give --out a new folder")
    everything = format == "crops" and not sample_id
    frames = {} if everything else named_frames(store, chosen_sample(store, sample_id))
    with staged(out) as folder:
        folder.mkdir()
        if format == "crops":
            some = store.frames.all() if everything else list(frames.values())
            return _write_crops(store, some, folder, unchecked=unchecked)
        pictures = []
        for name, frame in observer.progress(frames.items(), len(frames)):
            marks = [mark for _, mark in marks_of(store, frame) if mark]
            picture = Marked(name, marks, (frame.width, frame.height))
            try:
                if format == "yolo":
                    _with_its_picture(store, frame, picture, folder)
                pictures.append(picture)
            except PictureError as error:
                observer.report(Path(frame.name), error)
        {"qupath": qupath.write, "coco": coco.write, "yolo": yolo.write}[format](pictures, folder)
    return sum(len(picture.marks) for picture in pictures)

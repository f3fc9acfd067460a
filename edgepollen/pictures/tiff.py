"""What a TIFF holds, by its own tags: regions, time points, focal planes, channels, pyramids."""

import contextlib
import math
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from edgepollen.errors import PictureError

from .calibration import tiff_pixel_sizes
from .pages import Page, check_readable
from .pixels import as_bytes, in_grey
from .scanners import ScannerSlide
from .sources import DAMAGED, Box, PixelSize, Source, decoding

MOST_IMAGES = 10_000
_COMPARED_PIXELS = 40_000_000  # beside a larger picture, a small one of its shape is its preview
_UNNAMED = "IQ"  # tifffile's axes for pages of which the file says nothing
_SIDE_PICTURE = re.compile(r"(?i)(label|macro|thumbnail|overview)([ _]image)?")
_SCANNERS = ("ndpi", "scn", "bif", "philips")  # whose tiles need more than TIFF's tags to place


@dataclass
class _Region:
    """One of tifffile's series, with its smaller copies."""

    levels: list[Any]
    ome: ElementTree.Element = field(default_factory=lambda: ElementTree.Element("Pixels"))


class TiffImage(Source):
    """`numbers` is planes × channels: where each page is in the series."""

    def __init__(self, file: Any, region: _Region, numbers: NDArray[Any]) -> None:
        self._file, self._region, self._numbers = file, region, numbers
        self._tags = region.levels[0].keyframe
        self.levels = [(s.keyframe.imagewidth, s.keyframe.imagelength) for s in region.levels]
        self.planes = len(numbers)
        self.orientation = int(self._tags.tags.valueof("Orientation", 1))
        self.tiled = self._tags.is_tiled or self._tags.is_final
        self._open: tuple[tuple[int, int], list[Page]] = (-1, -1), []

    def close(self) -> None:
        """Let go of what was decoded."""
        for page in self._open[1]:
            page.close()

    def _page(self, level: int, number: int) -> Page:
        series = self._region.levels[level]
        check_readable(series.keyframe)
        if series.is_truncated:
            return Page(series.keyframe, number)
        if (page := series[number]) is None:
            raise PictureError("some of its planes are missing; keep the files of a set together")
        return Page(page)

    def read(self, level: int, plane: int, box: Box) -> NDArray[Any]:
        with decoding():
            if self._open[0] != (level, plane):
                self.close()
                numbers = self._numbers[plane, self._channel_order()].tolist()
                self._open = (level, plane), [self._page(level, number) for number in numbers]
            channels = [page.read(box) for page in self._open[1]]
        if len(channels) == 1:
            samples = channels[0]
        else:  # a channel may come tinted by its palette
            samples = np.dstack([c if c.ndim == 2 else c.max(2) for c in channels])
        if (self._file.imagej_metadata or {}).get("c0") == -32768 and samples.dtype == np.uint16:
            return (samples ^ np.uint16(32768)).view(np.int16)  # ImageJ's way with signed numbers
        return samples

    def _channel_order(self) -> list[int]:
        """Which channels are red, green and blue."""
        count = self._numbers.shape[1]
        if count == 1:
            return [0]
        if count != 3 or self._tags.photometric == tifffile.PHOTOMETRIC.RGB:
            raise PictureError(
                f"its {count} channels are not red, green and blue; save the one that shows the"
                " grains"
            )
        tables = (self._file.imagej_metadata or {}).get("LUTs", ())
        colours = [table[:, -1] for table in tables] or [
            list(struct.pack(">I", int(channel.get("Color", -1)) % 2**32)[:3])
            for channel in self._region.ome.iterfind("{*}Channel")
        ]
        strongest = [int(np.argmax(colour)) for colour in colours]
        return np.argsort(strongest).tolist() if sorted(strongest) == [0, 1, 2] else [0, 1, 2]

    def pixel_sizes(self) -> list[PixelSize]:
        with decoding():
            return tiff_pixel_sizes(self._tags, self._file.pages.first, self._region.ome.attrib)


def _page_numbers(series: Any) -> NDArray[Any]:
    """Images × planes × channels. Each axis but depth and channel makes images of its own."""
    axes, shape = series.axes, list(series.shape)
    count = max(math.prod(shape) // series.keyframe.size, 1)
    while math.prod(shape) > count or shape[-1:] == [1]:  # the last axes lie within a page
        axes, shape = axes[:-1], shape[:-1]
    if math.prod(shape) != count or {"X", "Y"} & set(axes):
        raise PictureError(f"its axes, {series.axes}, are not stored plane by plane")
    depth = "Z" if "Z" in axes else next((a for a in axes[::-1] if a in _UNNAMED), "")
    planes = [axes.rindex(depth)] if depth else []
    channels = [number for number, axis in enumerate(axes) if axis in "CS"]
    others = [number for number in range(len(axes)) if number not in planes + channels]
    sizes = [math.prod(shape[n] for n in group) for group in (others, planes, channels)]
    if sizes[0] > MOST_IMAGES:
        raise PictureError(f"over the limit of {MOST_IMAGES} regions and time points")
    return np.arange(count).reshape(shape).transpose(others + planes + channels).reshape(sizes)


def _glance(tags: Any) -> NDArray[Any]:
    grey = in_grey(as_bytes(Page(tags).read((0, 0, tags.imagewidth, tags.imagelength))))
    return cv2.resize(grey, (24, 24), interpolation=cv2.INTER_AREA).ravel().astype(float)


def _is_smaller_copy(small: Any, large: Any) -> bool:
    """Where no tag says so, the pixels do: a second region may be just half as large."""
    zoom = small.imagewidth / large.imagewidth
    if zoom > 0.8 or abs(large.imagelength * zoom - small.imagelength) > 2:
        return False
    if small.is_reduced or large.imagewidth * large.imagelength > _COMPARED_PIXELS:
        return True
    a, b = _glance(small), _glance(large)
    return bool(np.ptp(a) < 3 or (np.ptp(b) > 0 and np.corrcoef(a, b)[0, 1] > 0.8))


def _stacked(every: list[Any]) -> list[Any]:
    """Pages that were written one by one and are alike make one series, as in any plain TIFF."""
    groups: dict[object, list[Any]] = {}
    for series in every:
        tags = series.keyframe
        alike = tags.shape, tags.dtype, tags.photometric, tags.is_reduced
        groups.setdefault(alike if series.shape == tags.shape else id(series), []).append(series)
    return [
        tifffile.TiffPageSeries(
            [series[0] for series in (first, *rest)],
            (1 + len(rest), *first.shape),
            first.dtype,
            f"I{first.axes}",
        )
        if rest
        else first
        for first, *rest in groups.values()
    ]


def _plain_regions(file: Any) -> list[_Region]:
    """With no metadata to tell them apart, previews and pyramids stand among the pictures."""
    every = _stacked([level for series in file.series for level in series.levels])
    regions: dict[int, _Region] = {}
    for number, series in sorted(enumerate(every), key=lambda pair: -pair[1].keyframe.imagewidth):
        tags = series.keyframe
        if tags.is_mask:
            continue
        # A pyramid follows its own picture, so the nearest before it is asked first.
        nearest = sorted(regions, key=lambda n: (n > number, abs(number - n)))
        owners = (regions[n] for n in nearest if _is_smaller_copy(tags, every[n].keyframe))
        if owner := next(owners, None):
            full = owner.levels[0]
            alike = (tags.dtype, tags.shape[2:]) == (full.dtype, full.keyframe.shape[2:])
            if alike and len(series) == len(full):
                owner.levels.append(series)
        elif not (tags.is_reduced and regions):
            regions[number] = _Region([series])
    return [regions[number] for number in sorted(regions)]


def _regions(file: Any) -> list[_Region]:
    if file.series[0].kind in ("generic", "shaped", "uniform"):
        if file.is_imagej and file.imagej_metadata.get("images", 1) > len(file.pages):
            raise PictureError(DAMAGED)
        regions = _plain_regions(file)
    else:
        regions = [_Region(series.levels) for series in file.series]
    first = file.pages.first
    for text in (first.description, first.description1):
        if text.rstrip().endswith("OME>"):
            with contextlib.suppress(ElementTree.ParseError):
                _add_ome(regions, ElementTree.fromstring(text))
    return [
        region
        for region in regions
        if not _SIDE_PICTURE.fullmatch(region.levels[0].name)
        and not (file.is_lsm and region.levels[0].keyframe.is_reduced)
    ] or regions


def _add_ome(regions: list[_Region], root: ElementTree.Element) -> None:
    """tifffile keeps the order of the images, but leaves out those that have no pixels here."""
    images = iter(root.iterfind("{*}Image"))
    for region in regions:
        series = region.levels[0]
        for image in images:
            pixels = image.find("{*}Pixels")
            named = series.kind != "ome" or image.get("Name") in (series.name, None, "")
            if named and pixels is not None and pixels.get("SizeX") == str(series.sizes["width"]):
                region.ome = pixels
                break


def _images(file: Any, region: _Region) -> Iterator[TiffImage]:
    """Of a set of files, only the images that have a page in this one."""
    series = region.levels[0]
    for numbers in _page_numbers(series):
        image = TiffImage(file, region, numbers)
        if series.kind in ("ome", "mmstack", "ndtiff"):
            pages = [page for n in numbers.ravel().tolist() if (page := series[n]) is not None]
            if all(page.parent is not file for page in pages):
                continue
            image.key = os.path.abspath(pages[0].parent.filehandle.path), pages[0].dataoffsets[0]
        yield image


def _check_whole(file: Any) -> None:
    """tifffile takes a chain of pages that runs past the file's end for a shorter chain."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.next_page_offset)
    if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0] >= handle.size:
        raise PictureError(DAMAGED)


def tiff_images(path: Path, opened: contextlib.ExitStack) -> list[Source]:
    """Each region at each time, in the file's order. They can be read until `opened` closes."""
    with decoding():
        file = opened.enter_context(tifffile.TiffFile(path))
        if any(getattr(file, f"is_{scanner}") for scanner in _SCANNERS):
            return [ScannerSlide(path, opened)]
        images = [image for region in _regions(file) for image in _images(file, region)]
        if not file.series[0].is_truncated:
            _check_whole(file)
    if not images:
        raise PictureError(DAMAGED)
    for image in images:
        opened.callback(image.close)
    return list(images)

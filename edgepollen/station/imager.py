"""From exposures to the grains that landed between two of them, through a lens or without one."""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.config import OpticsSettings
from edgepollen.errors import CycleError, PictureError
from edgepollen.instrument.board import trim_heap
from edgepollen.instrument.parts import Exposure
from edgepollen.optics.autofocus import NoFocusError
from edgepollen.optics.field import lit_field
from edgepollen.optics.hologram import hologram_lens
from edgepollen.optics.propagation import Optics
from edgepollen.optics.sensor import BlackFrameError, SaturatedFrameError, choose_planes
from edgepollen.pictures.pixels import as_bytes
from edgepollen.records import Floats, Grains, Picture, Surface, View
from edgepollen.workflows.analyzer import Analyzer

from . import checks
from .arrivals import Change
from .evidence import Evidence, evidence_of
from .motion import STILL, motion_between
from .pyramid import Baseline, Pyramid, stretched

_LARGE_PIXELS = 4_000_000
_SMALLEST_PX = 20  # at the detector's scale: a smaller picture cannot show a grain on its ground
_FRINGE = 0.2  # of the amplitude: blank tape departs less from 1
_BLANK_SHARE = 0.002  # of the pixels may do so on tape that has nothing to focus on


def digest_of(samples: NDArray[Any]) -> int:
    """Never 0. Noise makes it differ for any two exposures."""
    return zlib.crc32(np.ascontiguousarray(samples[::4]).data) + 1


def _light_map(samples: NDArray[Any], black: float) -> Floats:
    """What reached a bare sensor, in its brightest colour."""
    planes = [samples[y::8, x::8] for y in (0, 1) for x in (0, 1)]
    some = np.atleast_3d(max(planes, key=np.mean)).max(2).astype(np.float32)
    return np.maximum(some - black, 0)


@dataclass(frozen=True)
class Unfocused:
    """A hologram that has had nothing to focus on yet."""

    amplitude: Floats
    optics: Optics
    light: Floats


Earlier = Baseline | Unfocused


@dataclass(frozen=True)
class TapeImage:
    """One picture of the tape."""

    view: View
    pyramid: Pyramid
    covered: float
    digest: int
    unfocused: Unfocused | None = None

    @property
    def size_mm(self) -> tuple[float, float] | None:
        """Width and height of the view, if the scale is known."""
        height, width = self.view.picture.shape[:2]
        scale = self.view.um_per_px
        return (width * scale / 1000, height * scale / 1000) if scale else None

    @property
    def share_lit(self) -> float:
        """Under 1 with a field stop."""
        return self.pyramid.field.share if self.pyramid.field else 1.0

    def as_baseline(self) -> Earlier:
        """To be kept while the pump runs. A hologram with no focus waits for the next one's."""
        return self.unfocused or Baseline(self.pyramid)


@dataclass(frozen=True)
class Arrivals:
    """What landed between two pictures."""

    grains: Grains  # measured and named
    share_seen: float  # of the picture; the rest could not show a grain
    evidence: Evidence
    same_place: bool  # False where the tape was changed between the pictures

    @property
    def specks(self) -> int:
        """How many things witness that air came, stuck, and could be seen."""
        return max(self.evidence.specks, len(self.grains))


class Imager:
    """Develops exposures, refuses those that are unfit, and compares them."""

    def __init__(self, optics: OpticsSettings, analyzer: Analyzer) -> None:
        self.analyzer, self._optics = analyzer, optics
        self.lens = hologram_lens(optics) if optics.mode == "hologram" else None
        self.focus: Surface | None = None  # the trusted one
        self.planes: tuple[int, ...] | None = None  # of a Bayer mosaic; chosen once
        self._zooms: dict[int, float] = {}  # by the view's step

    def _make_room(self, picture: Picture) -> None:
        """A Zero 2 W is short of memory, so beside a large picture no idle model stays loaded."""
        if math.prod(picture.shape[:2]) > _LARGE_PIXELS:
            self.analyzer.unload()
            trim_heap()

    def _amplitude(self, exposure: Exposure) -> Unfocused:
        lens = self.lens
        assert lens
        if exposure.bayer:
            lens.bayer = exposure.bayer
        if exposure.black_level is not None:
            lens.black_level = exposure.black_level
        lens.planes = self.planes
        amplitude, optics = lens.amplitude(exposure.samples)
        if lens.bayer and not self.planes:
            self.planes = choose_planes(exposure.samples, lens.black_level)
        return Unfocused(amplitude, optics, _light_map(exposure.samples, lens.black_level or 0))

    def _focused(self, hologram: Unfocused) -> View:
        """At the trusted depth where nothing tells of another."""
        assert self.lens
        amplitude, optics = hologram.amplitude, hologram.optics
        try:
            self.focus = self.lens.focus(amplitude, optics, self.focus)
        except NoFocusError as error:
            if (np.abs(amplitude[::4, ::4] - 1) > _FRINGE).mean() > _BLANK_SHARE:
                raise CycleError("lost_focus", str(error)) from None
        return self.lens.view(amplitude, optics, self.focus or Surface((optics.z_mm(800),)))

    def _develop(self, capture: Callable[[], Exposure]) -> TapeImage:
        exposure = capture()
        self._make_room(exposure.samples)
        digest, unfocused = digest_of(exposure.samples), None
        if self.lens:
            hologram = self._amplitude(exposure)
            del exposure
            view = self._focused(hologram)
            # Fixed at the first focus: under a point source it would move from picture to picture.
            zoom = self._zooms.get(view.step) or self.analyzer.detector.zoom(view.um_per_px)
            if self.focus:
                self._zooms[view.step] = zoom
            else:
                unfocused = hologram
            pyramid = Pyramid(view.picture, zoom, light=hologram.light)
            del hologram
        else:
            view = View(as_bytes(exposure.samples), self._optics.um_per_px)
            zoom = self.analyzer.detector.zoom(view.um_per_px)
            pyramid = Pyramid(view.picture, zoom, lit_field(view.picture))
        if min(pyramid.small.shape[:2]) < _SMALLEST_PX:
            raise PictureError("the picture is too small to show a grain")
        checks.check_light(pyramid)
        cover = checks.covered(pyramid, fringes=bool(self.lens))
        return TapeImage(view, pyramid, cover, digest, unfocused)

    def take(self, capture: Callable[[], Exposure]) -> TapeImage:
        """Raises `CycleError` if nothing can be counted. The exposure is let go of early."""
        try:
            return self._develop(capture)
        except PictureError as error:
            causes = {BlackFrameError: "dead_light", SaturatedFrameError: "saturated"}
            raise CycleError(causes.get(type(error), "bad_frame"), str(error)) from None

    def _baseline(self, before: Earlier, after: TapeImage) -> Baseline:
        if isinstance(before, Unfocused):
            assert self.lens
            assert after.view.surface
            view = self.lens.view(before.amplitude, before.optics, after.view.surface)
            before = Baseline(Pyramid(view.picture, after.pyramid.zoom, light=before.light))
        if before.shape[:2] != after.pyramid.small.shape[:2]:
            raise CycleError("bad_frame", "the picture has another size than the one before")
        return before

    def arrivals(self, earlier: Earlier, after: TapeImage, *, same_place: bool) -> Arrivals:
        """Raises `CycleError` unless the two pictures could have shown a new grain.

        Without `same_place`, the tape may have been changed right after the earlier one.
        """
        before, pyramid, fringes = self._baseline(earlier, after), after.pyramid, bool(self.lens)
        checks.check_load(after.covered)
        checks.check_exposure(before, pyramid)
        motion = motion_between(before.coarse, pyramid.coarse, pyramid.half.shape)
        # What an insect has landed on cannot be found again.
        then = before.coarse * (stretched(pyramid.blind, before.coarse.shape) == 0)
        same_place = checks.check_unchanged(then, pyramid.coarse, motion, same_place=same_place)
        change = Change(before, pyramid, motion if same_place else STILL)
        checks.check_view(share_seen := change.share_seen(fringes=fringes))
        make_room = functools.partial(self._make_room, after.view.picture)
        make_room()
        found = change.new_grains(self.analyzer.detector, self.analyzer.min_score, make_room)
        make_room()
        evidence = evidence_of(change, found.boxes)
        del change
        checks.check_evidence(evidence, pyramid, fringes=fringes, scaled=bool(after.view.um_per_px))
        return Arrivals(self.analyzer.describe(after.view, found), share_seen, evidence, same_place)

    def check_focus(self, image: TapeImage) -> None:
        """Judge all that lies on the tape as if it had just landed."""
        pyramid = image.pyramid
        blank = Pyramid(np.full_like(pyramid.small, round(pyramid.ground)), 1.0)
        evidence = evidence_of(
            Change(Baseline(blank), pyramid, STILL), self.analyzer.find(image.view).boxes
        )
        checks.check_sharpness(evidence, fringes=bool(self.lens), scaled=bool(image.view.um_per_px))

"""From exposures to the grains that landed between two of them, through a lens or without one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgepollen.config import OpticsSettings
from edgepollen.errors import CycleError, PictureError
from edgepollen.instrument.parts import Exposure
from edgepollen.optics.autofocus import NoFocusError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.optics.propagation import Optics
from edgepollen.optics.sensor import BlackFrameError, SaturatedFrameError
from edgepollen.pictures.pixels import as_bytes
from edgepollen.records import Floats, Grains, Picture, Surface, View
from edgepollen.workflows.analyzer import Analyzer

from . import checks
from .arrivals import Baseline, Pyramid, drift, new_grains

_LARGE_PIXELS = 4_000_000
_FRINGE = 0.2  # of the amplitude: blank tape departs less from 1
_BLANK_SHARE = 0.002  # of the pixels may do so on tape that has nothing to focus on
Earlier = Baseline | tuple[Floats, Optics]


@dataclass(frozen=True)
class TapeImage:
    """One picture of the tape."""

    view: View
    pyramid: Pyramid
    covered: float
    unfocused: tuple[Floats, Optics] | None = None  # a hologram that had nothing to focus on yet

    @property
    def size_mm(self) -> tuple[float, float] | None:
        """Width and height of the view, if the scale is known."""
        height, width = self.view.picture.shape[:2]
        scale = self.view.um_per_px
        return (width * scale / 1000, height * scale / 1000) if scale else None

    def as_baseline(self) -> Earlier:
        """To be kept while the pump runs. A hologram with no focus waits for the next one's."""
        return self.unfocused or Baseline(self.pyramid)


class Imager:
    """Develops exposures, refuses those that are unfit, and compares them."""

    def __init__(self, optics: OpticsSettings, analyzer: Analyzer) -> None:
        self.analyzer, self._optics = analyzer, optics
        self.lens = hologram_lens(optics) if optics.mode == "hologram" else None
        self.focus: Surface | None = None  # the last that was found
        self._zoom: float | None = None

    def _make_room(self, picture: Picture) -> None:
        """A Zero 2 W is short of memory, so beside a large picture no idle model stays loaded."""
        if math.prod(picture.shape[:2]) > _LARGE_PIXELS:
            self.analyzer.unload()

    def _develop(
        self, capture: Callable[[], Exposure]
    ) -> tuple[View, tuple[Floats, Optics] | None]:
        exposure = capture()
        self._make_room(exposure.samples)
        if not (lens := self.lens):
            return View(as_bytes(exposure.samples), self._optics.um_per_px), None
        if exposure.bayer:
            lens.bayer = exposure.bayer
        if exposure.black_level is not None:
            lens.black_level = exposure.black_level
        amplitude, optics = lens.amplitude(exposure.samples)
        del exposure
        try:
            self.focus = lens.focus(amplitude, optics, self.focus)
        except NoFocusError as error:
            if (np.abs(amplitude[::4, ::4] - 1) > _FRINGE).mean() > _BLANK_SHARE:
                raise CycleError("lost_focus", str(error)) from None
            guess = self.focus or Surface((optics.z_mm(800),))
            return lens.view(amplitude, optics, guess), (amplitude, optics)
        return lens.view(amplitude, optics, self.focus), None

    def take(self, capture: Callable[[], Exposure]) -> TapeImage:
        """Raises `CycleError` if nothing can be counted. The exposure is let go of early."""
        try:
            view, unfocused = self._develop(capture)
        except PictureError as error:
            causes = {BlackFrameError: "dead_light", SaturatedFrameError: "saturated"}
            raise CycleError(causes.get(type(error), "bad_frame"), str(error)) from None
        # Fixed at the first focus: under a point source it would move from picture to picture.
        zoom = self._zoom or self.analyzer.detector.zoom(view.um_per_px)
        self._zoom = None if unfocused and not self._zoom else zoom
        pyramid = Pyramid(view.picture, zoom)
        checks.check_light(pyramid)
        return TapeImage(view, pyramid, checks.covered(pyramid, fringes=bool(self.lens)), unfocused)

    def arrivals(self, before: Earlier, after: TapeImage, *, same_place: bool) -> Grains:
        """The new grains, measured and named. Raises `CycleError` if `after` is spoiled."""
        pyramid, view = after.pyramid, after.view
        if not isinstance(before, Baseline):
            assert self.lens
            assert view.surface
            before = Baseline(Pyramid(self.lens.view(*before, view.surface).picture, pyramid.zoom))
        if before.shape[:2] != pyramid.small.shape[:2]:
            raise CycleError("bad_frame", "the picture has another size than the one before")
        checks.check_load(pyramid, fringes=bool(self.lens))
        shift = drift(before.coarse, pyramid.coarse)
        checks.check_unchanged(before.coarse, pyramid.coarse, shift, same_place=same_place)
        if not self.lens and view.um_per_px:
            checks.check_sharpness(pyramid, view.um_per_px)
        found = new_grains(before, pyramid, shift, self.analyzer.detector, self.analyzer.min_score)
        self._make_room(view.picture)
        return self.analyzer.describe(view, found)

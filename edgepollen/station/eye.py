"""From exposures to the grains that landed between two of them, through a lens or without one."""

from dataclasses import dataclass

import numpy as np

from edgepollen.config import OpticsSettings
from edgepollen.counting.arrivals import Sight, drift, new_grains
from edgepollen.errors import CycleError, PictureError
from edgepollen.instrument.parts import Exposure
from edgepollen.optics.autofocus import NoFocusError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.optics.samples import as_bytes
from edgepollen.optics.sensor import BlackFrameError, SaturatedFrameError
from edgepollen.records import Floats, Grains, Surface, View
from edgepollen.vision.analyzer import Analyzer

from . import checks


@dataclass(frozen=True)
class Look:
    """One picture of the tape."""

    view: View
    sight: Sight
    covered: float
    exposure: Exposure | None = None  # a hologram that had nothing to focus on yet

    @property
    def size_mm(self) -> tuple[float, float] | None:
        """Width and height of the view, if the scale is known."""
        height, width = self.view.picture.shape[:2]
        scale = self.view.um_per_px
        return (width * scale / 1000, height * scale / 1000) if scale else None


class Eye:
    """Develops exposures, refuses those that are unfit, and compares them."""

    def __init__(self, optics: OpticsSettings, analyzer: Analyzer) -> None:
        self.analyzer, self._optics = analyzer, optics
        self.lens = hologram_lens(optics) if optics.mode == "hologram" else None
        self.focus: Surface | None = None  # the last that was found

    def _develop(self, exposure: Exposure) -> tuple[View, bool]:
        """The view, and whether its focus is known."""
        if not (lens := self.lens):
            return View(as_bytes(exposure.samples), self._optics.um_per_px), True
        if exposure.bayer:
            lens.bayer = exposure.bayer
        if exposure.black_level is not None:
            lens.black_level = exposure.black_level
        amplitude, optics = lens.amplitude(exposure.samples)
        try:
            self.focus = lens.focus(amplitude, optics, self.focus)
            return lens.view(amplitude, optics, self.focus), True
        except NoFocusError as error:
            if (np.abs(amplitude[::4, ::4] - 1) > 0.2).mean() > 0.002:  # not merely blank tape
                raise CycleError("lost_focus", str(error)) from None
            guess = Surface((min(optics.z_mm(800), 0.8),))
            return lens.view(amplitude, optics, self.focus or guess), False

    def look(self, exposure: Exposure) -> Look:
        """Raises `CycleError` if nothing can be counted on it."""
        try:
            view, focused = self._develop(exposure)
        except PictureError as error:
            causes = {BlackFrameError: "dead_light", SaturatedFrameError: "saturated"}
            raise CycleError(causes.get(type(error), "bad_frame"), str(error)) from None
        sight = Sight(view.picture, self.analyzer.detector.zoom(view.um_per_px))
        checks.check_light(sight)
        return Look(
            view,
            sight,
            checks.covered(sight, fringes=bool(self.lens)),
            None if focused else exposure,
        )

    def _checked_drift(self, earlier: Sight, later: Look, *, same_place: bool) -> Floats:
        """Raises if the later picture is spoiled; returns the tape's drift between the two."""
        if earlier.picture.shape[:2] != later.sight.picture.shape[:2]:
            raise CycleError("bad_frame", "the picture has another size than the one before")
        if later.covered > checks.OVERLOADED:
            raise CycleError(
                "overloaded",
                "the tape is so full that grains hide each other; sample for less time",
            )
        shift = drift(earlier.coarse, later.sight.coarse)
        checks.check_unchanged(earlier.coarse, later.sight.coarse, shift, same_place=same_place)
        if not self.lens and later.view.um_per_px:
            checks.check_sharpness(later.sight, later.view.um_per_px)
        return shift

    def arrivals(self, before: Look, after: Look, *, same_place: bool) -> Grains:
        """The new grains, measured and named."""
        earlier = before.sight
        if before.exposure and self.lens and after.view.surface and not after.exposure:
            view = self.lens.view(*self.lens.amplitude(before.exposure.samples), after.view.surface)
            earlier = Sight(view.picture, after.sight.zoom)
        shift = self._checked_drift(earlier, after, same_place=same_place)
        found = new_grains(
            earlier, after.sight, shift, self.analyzer.detector, self.analyzer.min_score
        )
        return self.analyzer.describe(after.view, found)

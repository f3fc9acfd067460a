"""The affine map from an optical picture of a slide to its hologram.

Grains, or failing them any blobs, give a rough map. Small patches of both pictures then make it
fine, and prove it. A map takes pixel centres to pixel centres, as OpenCV's `warpAffine` does.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import binom

from edgepollen.errors import PictureError
from edgepollen.pictures.pixels import in_colour, in_grey, reduced, zoomed
from edgepollen.records import Floats, Picture, View
from edgepollen.workflows.findings import Finding

from .constellations import affine_through, is_plausible, likely_maps, mapped

_MOST_PATCHES = 200
_AGREEING_PX = 2.0
_MOST_HAND_RESIDUAL_PX = 5.0
_MOST_CHANCE = 1e-3  # that unrelated pictures fit as well


class NoFitError(PictureError):
    """No map makes the two pictures agree."""


@dataclass(frozen=True)
class Alignment:
    """`matrix` is 2 × 3, and the residual is in the hologram's pixels."""

    matrix: list[list[float]]
    residual_px: float | None  # root mean square; three points by hand leave none to measure
    points: int

    @staticmethod
    def of(matrix: Floats, source: Floats, target: Floats) -> "Alignment":
        """With the residual at the points that the map was fitted to."""
        squares = ((mapped(matrix, source) - target) ** 2).sum() / max(len(source) - 3, 1)
        residual = round(float(np.sqrt(squares)), 2) if len(source) > 3 else None
        return Alignment(matrix.round(8).tolist(), residual, len(source))

    def to_view(self, view: View) -> Floats:
        """The map onto a focused hologram's picture, which may be coarser than its file."""
        return scaling(1 / view.step, 1 / view.step)[:2] @ np.r_[self.matrix, [[0, 0, 1]]]


def scaling(x: float, y: float) -> Floats:
    """3 × 3: the map of a picture's pixel centres when it is resized."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _to_file(side: Finding) -> Floats:
    return scaling(*np.divide(side.size, side.view.picture.shape[1::-1]))


def warped(picture: Picture, matrix: Floats, shape: tuple[int, ...], border: int) -> Picture:
    """The picture through the map, without aliasing."""
    small = zoomed(picture, min(float(np.sqrt(abs(np.linalg.det(matrix[:, :2])))), 1))
    onward = matrix @ scaling(*np.divide(picture.shape[1::-1], small.shape[1::-1]))
    return cv2.warpAffine(small, onward, shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=border)


def covered(size: tuple[int, ...], matrix: Floats, shape: tuple[int, ...]) -> Picture:
    """1 where a picture of this width and height lands."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5
    outline = mapped(matrix, corners).round().clip(-(2**30), 2**30).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), outline, 1)


def _edges(picture: Picture) -> Floats:
    """Each edge's strength and direction, alike whether a thing is dark or bright.

    Soft edges are left out: those of the twin image have no counterpart.
    """
    levels = in_colour(picture).astype(np.float32)
    smooth = cv2.GaussianBlur(levels, (0, 0), 1.2) - 0.8 * cv2.GaussianBlur(levels, (0, 0), 3)
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    strength = np.sqrt((x * x + y * y).sum(2)) + 1e-3
    return np.dstack([(x * x - y * y).sum(2), (2 * x * y).sum(2)]) / strength[..., None]


def _peaks(strength: Floats, apart_px: int, most: int) -> Floats:
    """x and y of the highest local maxima."""
    highest = cv2.dilate(strength, np.ones((apart_px | 1,) * 2, np.uint8))
    y, x = np.nonzero((strength == highest) & (strength > 0.03 * strength.max()))
    return np.c_[x, y][np.argsort(-strength[y, x])[:most]]


def _blobs(picture: Picture, most: int) -> Floats:
    """The most striking things of any size and colour, as spots."""
    small = in_colour(reduced(picture, 1536))
    ground = cv2.medianBlur(reduced(small, 96), 15)
    apart = cv2.absdiff(small, cv2.resize(ground, small.shape[1::-1])).sum(2, dtype=np.float32)
    sigmas = 2 * 1.5 ** np.arange(8)
    levels = -np.diff([cv2.GaussianBlur(apart, (0, 0), sigma) for sigma in sigmas], axis=0)
    x, y = _peaks((levels * sigmas[:-1, None, None] ** 0.5).max(0).astype(np.float32), 11, most).T
    spots = np.c_[x + 0.5, y + 0.5, 3.4 * sigmas[levels[:, y, x].argmax(0)]]
    return spots * len(picture) / len(small) - (0.5, 0.5, 0)


def _spots(side: Finding) -> Iterator[Floats]:
    """Ever less choosy sets of spots, in the pixels of the view."""
    zoom = side.view.picture.shape[1] / side.size[0]
    yield np.c_[side.grains.centres * zoom - 0.5, side.grains.sides.mean(1) * zoom]
    blobs = _blobs(side.view.picture, 500)
    for count in (15, 50, 150, 500):
        yield blobs[:count]


def _offsets(ours: Floats, theirs: Floats, inside: Picture, half: int, reach: int) -> Floats:
    """For each telling patch of `ours`: x, y, where it lies in `theirs`, and how well it fits."""
    margin = half + reach
    usable = cv2.erode(inside, np.ones((2 * half + 1,) * 2, np.uint8), borderValue=0)
    strength = cv2.GaussianBlur(np.hypot(*ours.transpose(2, 0, 1)), (0, 0), half / 2) * usable
    edges = ((margin, margin), (margin, margin), (0, 0))
    ours, theirs, rows = np.pad(ours, edges), np.pad(theirs, edges), []
    for x, y in _peaks(strength, half * 3 // 2, _MOST_PATCHES).tolist():
        patch = ours[y + reach :, x + reach :][: 2 * half + 1, : 2 * half + 1]
        window = theirs[y : y + 2 * margin + 1, x : x + 2 * margin + 1]
        fit = cv2.matchTemplate(window, patch, cv2.TM_CCORR_NORMED)
        _, best, _, (u, v) = cv2.minMaxLoc(fit)
        if 0 < u < 2 * reach and 0 < v < 2 * reach:  # between the pixels, by a parabola
            lines = np.array([fit[v, u - 1 : u + 2], fit[v - 1 : v + 2, u]])
            between = (lines[:, 2] - lines[:, 0]) / (2 * (lines @ (-1, 2, -1)) + 1e-9)
            rows.append([x, y, *(between + np.array([x + u, y + v]) - reach), best])
        else:
            rows.append([x, y, x, y, 0])
    return np.reshape(rows, (-1, 5))


def _simplest(source: Floats, target: Floats, weights: Floats) -> Floats:
    """The affine map, or the one of scale and rotation alone if the points ask for no more.

    A shear that is only noise would grow large towards the corners.
    """
    rows = np.c_[source, np.ones(len(source))] * weights[:, None]
    free = np.linalg.lstsq(rows, target * weights[:, None], rcond=None)[0].T
    hand = np.sign(np.linalg.det(free[:, :2]))
    turns = np.c_[rows[:, 0] + 1j * hand * rows[:, 1], rows[:, 2]]
    a, b = np.linalg.lstsq(turns, target @ (1, 1j) * weights, rcond=None)[0]
    rigid = np.array([[a.real, -hand * a.imag, b.real], [a.imag, hand * a.real, b.imag]])
    errors = [((mapped(m, source) - target) ** 2).sum(1) @ weights**2 for m in (free, rigid)]
    return free if errors[1] - errors[0] > 10 * errors[0] / (2 * len(source) - 6) else rigid


def _refined(
    optical: Picture, hologram: Picture, matrix: Floats, grain_px: float
) -> tuple[float, Floats, Floats, Floats]:
    """The chance of so good a fit by luck, the finer map, and the points that bear it out."""
    half, chance = int(np.clip(0.75 * grain_px, 12, 36)), 1.0

    source = target = np.zeros((0, 2))
    theirs, reach = _edges(hologram), max(half // 2, 8)
    for room_px in (reach, 2 * _AGREEING_PX, _AGREEING_PX):
        ours = _edges(warped(optical, matrix, hologram.shape, cv2.BORDER_REPLICATE))
        inside = covered(optical.shape[1::-1], matrix, hologram.shape)
        seen = _offsets(ours, theirs, inside, half, reach)
        near = (seen[:, 4] > 0.2) & (np.hypot(*(seen[:, 2:4] - seen[:, :2]).T) < room_px)
        if near.sum() < 5:
            return 1.0, matrix, source, target
        source = mapped(cv2.invertAffineTransform(matrix), seen[near, :2])
        target, weights = seen[near, 2:4], seen[near, 4] ** 2
        for _ in range(5):  # ever less weight for those that disagree
            off = np.hypot(*(mapped(matrix, source) - target).T)
            matrix = _simplest(source, target, weights / np.hypot(1, off / np.median(off + 0.1)))
        # Any four can be made to fit. A further patch meets its like by luck about this often:
        luck = min(3 * len(seen) * np.pi * _AGREEING_PX**2 / inside.sum(), 0.5)
        chance = float(binom.sf(near.sum() - 5, len(seen) - 4, luck)) * len(seen) ** 2
    return chance if is_plausible(matrix) and near.mean() > 0.4 else 1.0, matrix, source, target


def aligned(optical: Finding, hologram: Finding) -> Alignment:
    """From the pixels of one file to those of the other. `hologram` is in focus."""
    for first, second in zip(_spots(optical), _spots(hologram), strict=True):
        fits = [
            _refined(optical.view.picture, hologram.view.picture, rough, np.median(second[:, 2]))
            for rough in likely_maps(first, second)
        ]
        if sure := [fit for fit in fits if fit[0] < _MOST_CHANCE]:
            _, matrix, source, target = min(sure, key=lambda fit: (fit[0], -len(fit[2])))
            before, after = _to_file(optical), _to_file(hologram)
            whole = after @ np.r_[matrix, [[0, 0, 1]]] @ np.linalg.inv(before)
            return Alignment.of(whole[:2], mapped(before[:2], source), mapped(after[:2], target))
    raise NoFitError(
        "no map makes the pictures agree. They must show the same part of one slide, with six or"
        " more grains or specks; or give points picked by hand"
    )


def aligned_by_hand(path: Path) -> Alignment:
    """From a CSV of x and y in the optical picture, then x and y in the hologram."""
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    points: list[Floats] = []
    semicolons = any(";" in line for line in lines)  # then a comma marks decimals
    for number, cells in enumerate(csv.reader(lines, delimiter=";" if semicolons else ","), 1):
        words = " ".join(cells).replace(",", ".").split()
        if not words or (not points and words[0][0].isalpha()):
            continue
        try:
            points.append(np.array(words, float).reshape(4))
            if not (np.abs(points[-1]) < 1e7).all():
                raise ValueError
        except ValueError:
            raise NoFitError(
                f"{path}, line {number}: give x and y in the optical picture, then in the hologram"
            ) from None
    source, target = np.hsplit(np.reshape(points, (-1, 4)), 2)
    if len(source) < 3 or np.linalg.cond(source - source.mean(0)) > 50:
        raise NoFitError(f"{path}: give three or more points that do not lie on a line")
    fit = Alignment.of(matrix := affine_through(source, target), source, target)
    if (fit.residual_px or 0) > _MOST_HAND_RESIDUAL_PX or not is_plausible(matrix):
        raise NoFitError(
            f"{path}: the points fit no likely map (residual {fit.residual_px or 0:g} px);"
            " check that each line shows one thing in both pictures"
        )
    return fit


def overlay(optical: Finding, hologram: View, fit: Alignment) -> Picture:
    """The hologram in green and the optical picture in magenta: what agrees is grey."""
    matrix = fit.to_view(hologram) @ _to_file(optical)
    under = in_grey(hologram.picture)
    over = warped(in_grey(optical.view.picture), matrix, under.shape, cv2.BORDER_CONSTANT)
    over = cv2.convertScaleAbs(
        over, alpha=np.median(under) / max(np.median(optical.view.picture[::8, ::8]), 1)
    )
    return cv2.merge([over, under, over])

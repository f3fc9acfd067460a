"""What a grain's place decides: its hours on a slide, and whether another picture shows it too."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgepollen.counting.fields import repeats
from edgepollen.records import Floats
from edgepollen.storage.frames import Frame
from edgepollen.storage.store import Store

from .parameters import SlideParameters, parameters_of

SEEN_TWICE = "in two pictures"
UNEXPOSED = "past the last hour"
_MOST_NEIGHBOURS = 200


def _corner(frame: Frame) -> Floats:
    return np.array([frame.x_px, frame.y_px] * 2, float)


def _spans(boxes: Floats, transect: int, slide: SlideParameters | None) -> Floats:
    if not slide:
        return np.zeros(len(boxes), int)
    course = slide.courses[transect]
    centres = (boxes[:, course.axis] + boxes[:, course.axis + 2]) / 2
    return slide.trap.span_at(course.origin_mm + course.mm_per_px * centres)


def _columns(span: int, same_as: int | None) -> tuple[int, str, int | None]:
    return span, SEEN_TWICE if same_as else UNEXPOSED if span < 0 else "", same_as


def place_sample(store: Store, sample: int, slide: SlideParameters | None) -> None:
    """For all its grains, once its frames have their transects and corners."""
    transects = defaultdict(list)
    for frame in store.frames.of_sample(sample):
        transects[frame.transect or 0].append(frame)
    for transect, frames in transects.items():
        parts = [np.reshape(store.grains.places(frame.frame), (-1, 6)) for frame in frames]
        pictures = np.repeat(np.arange(len(frames)), [len(part) for part in parts])
        rows = np.concatenate(parts)
        numbers = rows[:, 0].astype(int).tolist()
        boxes = rows[:, 1:5] + np.array([_corner(frame) for frame in frames])[pictures]
        originals = repeats(boxes, pictures, rows[:, 5]).tolist()
        spans = _spans(boxes, transect, slide).tolist()
        store.grains.place(
            (*_columns(span, numbers[original] if original >= 0 else None), grain)
            for grain, span, original in zip(numbers, spans, originals, strict=True)
        )


def _counted_elsewhere(store: Store, frame: Frame, box: Floats) -> int | None:
    """The grain of an overlapping picture that this box shows again."""
    for other in store.frames.of_sample(frame.sample):
        if other.transect != frame.transect or other.frame == frame.frame:
            continue
        there = box - _corner(other)
        if there[2:].min() < 0 or there[0] > other.width or there[1] > other.height:
            continue
        around = [*(there[:2] - 3 * (there[2:] - there[:2])), *there[2:]]
        near = store.grains.get(store.tallies.within(other.frame, around, _MOST_NEIGHBOURS))
        for grain in near:
            pair = np.array([grain.box, there])
            if grain.counts and repeats(pair, np.arange(2), np.array([1, 0]))[1] == 0:
                return grain.grain
    return None


def placement(store: Store, frame: Frame, box: Sequence[float]) -> dict[str, Any]:
    """The same for one new or moved box, as a grain's columns."""
    if frame.transect is None:
        return {"span": None if frame.measurement else 0}
    in_row = _corner(frame) + box
    slide = parameters_of(store.samples.get(frame.sample)).slide
    span = int(_spans(in_row[None], frame.transect, slide)[0])
    columns = _columns(span, _counted_elsewhere(store, frame, in_row))
    return dict(zip(("span", "excluded", "same_as"), columns, strict=True))

"""A column of dates. All of it is read one way, and it is refused if there are two."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta

_CLOCK = re.compile(
    r"[ T,]+(\d{1,2}):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m)? ?(Z|[-+]\d\d:?\d\d)?$", re.I
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+", re.I)
_SPELLINGS = [
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ".", " ")),
    *(f"%d.%m.{year}" for year in ("%Y", "%y")),
    *(
        mark.join((*order, year))
        for mark in "/- "
        for order in (("%d", "%m"), ("%m", "%d"))
        for year in ("%Y", "%y")
    ),
    "%y-%m-%d",
    *(
        mark.join(order)
        for mark in " -"
        for month in ("%b", "%B")
        for year in ("%Y", "%y")
        for order in (("%d", month, year), (month, "%d", year))
    ),
]
_EXCEL_EPOCH = datetime(1899, 12, 30)
_EXCEL_DAYS = range(20_000, 80_000)  # from 1954 to 2119


def _split(text: str) -> tuple[str, time]:
    """The day in a plain spelling, and the time of day."""
    clock = time()
    if found := _CLOCK.search(text):
        hour, minute, _, half, zone = found.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        clock = time.fromisoformat(f"{hours:02}:{minute}{(zone or '').upper()}")
        text = text[: found.start()]
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|,", "", _WEEKDAY.sub("", text))
    if re.search("[a-z]", text, re.I):
        return re.sub("(?i)sept\\b", "sep", " ".join(text.replace(".", " ").split())), clock
    if re.fullmatch(r"(19|20)\d{6}", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:]}", clock
    if text.isdecimal() and int(text) in _EXCEL_DAYS:
        return f"{_EXCEL_EPOCH + timedelta(int(text)):%Y-%m-%d}", clock
    return text.replace(". ", ".").rstrip("."), clock


def read_dates(texts: Sequence[str]) -> list[datetime]:
    """With a time of day and a zone where they are written. A ValueError says what is wrong."""
    parts = [_split(text) for text in texts]
    readings: dict[tuple[datetime, ...], str] = {}
    furthest = 0
    for spelling in _SPELLINGS:
        days: list[datetime] = []
        with contextlib.suppress(ValueError):
            days.extend(
                datetime.combine(datetime.strptime(day, spelling), clock) for day, clock in parts
            )
            readings[tuple(days)] = spelling
        furthest = max(furthest, len(days))
    if not readings:
        like = ", or not written like the ones before" if furthest else ""
        raise ValueError(f"{texts[furthest]!r} is no date{like}; write it as 2027-04-12")
    first, *others = readings
    if others:
        text, a, b = next(t for t in zip(texts, first, others[0], strict=True) if t[1] != t[2])
        raise ValueError(
            f"the date {text} is ambiguous: it may be {a:%-d %B %Y} or {b:%-d %B %Y}; write the"
            f" dates as {a:%Y-%m-%d}"
        )
    return list(first)

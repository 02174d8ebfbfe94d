"""Numbers, durations and dates as people and spreadsheets write them. Nothing ambiguous is guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from crds.durations import parse_duration
from crds.errors import InvalidInput, refusal, shown

_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group} '\u2019][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"([eE][-+]?[0-9]{1,3})?"
    )
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(r"(?:([0-9]{1,5})(?:-| days?,? ))?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(.*)")
_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})(.*)")
_TIME_OF_DAY = re.compile(r",?[ T]([0-9]{1,2})(:[0-9:.,]+) ?([AP]M)? ?(.*)")
_WITH_MONTH_NAME = re.compile(r"(.*?[0-9]{4})(.*)")
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")


class Notation:
    """A file's decimal mark and order of day and month, learnt from the cells that read only one way."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        marks, day_first = set[str](), set[bool]()
        for cell in cells:
            if cell.isdigit():
                continue
            if len(readings := _readings(cell)) == 1:
                marks.update(readings)
            elif (date := _YEAR_LAST.match(cell)) and max(int(date[1]), int(date[2])) > 12:
                day_first.add(int(date[1]) > 12)
        if not marks and separator == ",":
            marks = {"."}
        self._mark = marks.pop() if len(marks) == 1 else None
        self._day_first = day_first.pop() if len(day_first) == 1 else None

    def number(self, cell: str) -> float | None:
        """None if it is not written as one."""
        if cell.isascii() and cell.isdigit():
            return float(cell)
        readings = _readings(cell)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        if self._mark is None:
            low, high = sorted(readings.values())
            raise refusal(f"{shown(cell)} may mean {low:g} or {high:g}", f"write {low:.4f} or {high:.0f}")
        return readings[self._mark]

    def seconds(self, cell: str, unit: float) -> float | None:
        """None if it is not written as a length of time. `unit` is the seconds in a bare number's 1."""
        if (number := self.number(cell)) is not None:
            return round(number * unit, 6)
        if clock := _CLOCK.fullmatch(cell):
            days, hours, minutes = (int(part or 0) for part in clock.groups()[:3])
            return ((days * 24 + hours) * 60 + minutes) * 60 + float(clock[4].replace(",", "."))
        with suppress(InvalidInput):
            return parse_duration(cell.replace(" ", ""))
        return None

    def date(self, cell: str) -> float:
        """Unix seconds. A date with no zone is in UTC."""
        with suppress(ValueError, OverflowError):
            day, rest = self._day(cell.upper())
            moment = datetime.fromisoformat(day.date().isoformat() + _iso_time(rest))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if self._day_first is None and (date := _YEAR_LAST.match(cell)) and int(date[1]) != int(date[2]):
            raise refusal(
                f"{shown(cell)} may have the day or the month first", "write dates like 2030-01-31 09:30:00"
            )
        raise refusal(f"{shown(cell)} is not a time", "write seconds, or a date like 2030-01-31 09:30:00")

    def _day(self, cell: str) -> tuple[datetime, str]:
        """The day, and the text after it. Raises ValueError."""
        if date := _YEAR_FIRST.fullmatch(cell):
            return datetime(int(date[1]), int(date[2]), int(date[3])), date[4]
        if date := _YEAR_LAST.fullmatch(cell):
            first, second = int(date[1]), int(date[2])
            if self._day_first is not None or first == second:
                day, month = (first, second) if self._day_first else (second, first)
                return datetime(int(date[3]), month, day), date[4]
        elif date := _WITH_MONTH_NAME.fullmatch(cell):
            for form in _MONTH_NAME_FORMATS:
                with suppress(ValueError):
                    return datetime.strptime(date[1], form), date[2]
        raise ValueError(cell)


def _readings(cell: str) -> dict[str, float]:
    """What it is worth under each decimal mark that fits."""
    cell = cell.replace("\u2212", "-")
    return {
        mark: float(re.sub(rf"[^-+0-9eE{mark}]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


def _iso_time(text: str) -> str:
    if not text:
        return ""
    if not (time := _TIME_OF_DAY.fullmatch(text)):
        raise ValueError(text)
    hour = int(time[1]) % 12 + 12 * (time[3] == "PM") if time[3] else int(time[1])
    return f"T{hour:02}{time[2]}{time[4].removeprefix('UTC').removeprefix('GMT')}"

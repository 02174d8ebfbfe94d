"""Line and bar charts as SVG. Every text is escaped here."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a4c93", "#7f7f2a", "#555555")
"""The first six can be told apart with any common colour blindness."""
LONGEST_LABEL = 16
_BAR, _GAP = 13, 12

Line = Sequence[tuple[float, float]]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def lines(title: str, series: Sequence[Line], x_title: str, y_text: Callable[[float], str]) -> str:
    width, height, left, right, top, bottom = 1000, 250, 56, 980, 10, 206
    x_most = max((x for line in series for x, _ in line), default=0) or 1
    y_most = max((y for line in series for _, y in line), default=0) or 1
    y_ticks = _ticks(y_most, 5)

    def x_at(x: float) -> float:
        return left + (right - left) * x / x_most

    def y_at(y: float) -> float:
        return bottom - (bottom - top) * y / y_ticks[-1]

    parts = [_text((left + right) / 2, height - 6, x_title, "middle")]
    for y in y_ticks:
        parts.append(f'<path class="grid" d="M{left} {y_at(y):.1f}H{right}"/>')
        parts.append(_text(left - 8, y_at(y) + 4, y_text(y), "end"))
    parts += (_text(x_at(x), bottom + 18, f"{x:g}", "middle") for x in _ticks(x_most, 10) if x <= x_most)
    for index, line in enumerate(series):
        points = " ".join(f"{x_at(x):.1f},{y_at(y):.1f}" for x, y in line)
        parts.append(f'<polyline points="{points}" stroke="{colour(index)}"/>')
    return _figure(title, width, height, parts)


def bars(
    title: str,
    groups: Mapping[str, Sequence[float | None]],
    value_text: Callable[[float], str],
    marks: Mapping[str, Sequence[float | None]] | None = None,
) -> str:
    """A bar for each case in each group. A mark is a stroke across its bar."""
    width, left, room, top = 480, 120, 285, 4.0
    marks = marks or {}
    most = max((n or 0 for each in (*groups.values(), *marks.values()) for n in each), default=0) or 1
    parts = []
    for name, values in groups.items():
        short = name if len(name) <= LONGEST_LABEL else f"{name[:7]}\u2026{name[8 - LONGEST_LABEL :]}"
        label = _text(left - 8, top + len(values) * _BAR / 2 + 4, short, "end")
        parts.append(f"<g><title>{escape(name)}</title>{label}</g>")
        for index, value in enumerate(values):
            if value is not None:
                end = length = max(1, room * value / most)
                size = f'width="{length:.1f}" height="{_BAR - 2}"'
                parts.append(f'<rect x="{left}" y="{top + 1}" {size} fill="{colour(index)}"/>')
                if name in marks and (mark := marks[name][index]) is not None:
                    parts.append(f'<path class="mark" d="M{left + room * mark / most:.1f} {top}v{_BAR}"/>')
                    end = max(length, room * mark / most)
                parts.append(_text(left + end + 6, top + _BAR - 2.5, value_text(value), "start"))
            top += _BAR
        top += _GAP
    return _figure(title, width, top, parts)


def _ticks(most: float, wanted: int) -> list[float]:
    """Round values from 0 to `most` or just past it."""
    power = 10.0 ** math.floor(math.log10(most / wanted))
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n * wanted >= most)
    return [step * n for n in range(math.ceil(most / step) + 1)]


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _figure(title: str, width: int, height: float, parts: list[str]) -> str:
    svg = f'<svg viewBox="0 0 {width} {height:g}" role="img" aria-label="{escape(title)}">'
    return f"<figure><figcaption>{escape(title)}</figcaption>{svg}{''.join(parts)}</svg></figure>"

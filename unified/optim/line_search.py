"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6).

Its safeguards have PyTorch's constants, so that both try the same steps.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_DECREASE, _CURVATURE = 1e-4, 0.9


class Point(NamedTuple):
    """The objective at some distance along the line."""

    distance: float
    loss: float
    slope: float
    gradient: Any

    @property
    def finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.slope)


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, guess: float, resolution: float, tries: int
) -> Point:
    """A point that meets the conditions, or else the lowest one found.

    It evaluates `guess` and at most `tries` more, and tells no distances apart that are closer than
    `resolution`. A point where the loss is not finite counts as too far.
    """

    def decreases(point: Point) -> bool:
        return point.finite and point.loss <= start.loss + _DECREASE * point.distance * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further and further, until such a point must lie between the last two.
    behind, ahead, spent = start, evaluate(guess), 0
    while decreases(ahead) and (spent < 2 or ahead.loss < behind.loss):
        if is_flat(ahead) or spent >= tries:
            return ahead
        if ahead.slope >= 0:
            break
        nearest = ahead.distance + 0.01 * (ahead.distance - behind.distance)
        guess = _cubic_minimum(behind, ahead, nearest, 10 * ahead.distance)
        behind, ahead, spent = ahead, evaluate(guess), spent + 1

    best, other = (ahead, behind) if ahead.finite and ahead.loss < behind.loss else (behind, ahead)
    crept = False  # the last try was near an end, so it hardly narrowed the interval
    for _ in range(tries - spent):
        low, high = sorted((best.distance, other.distance))
        if high - low < resolution:
            break
        guess, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_end = min(guess - low, high - guess) < margin
        crept = near_end and not crept and low < guess < high
        if near_end and not crept:
            guess = min(max(guess, low + margin), high - margin)
        point = evaluate(guess)
        if not decreases(point) or point.loss >= best.loss:
            lower = point.finite and point.loss < best.loss
            best, other = (point, best) if lower else (best, point)
        elif is_flat(point):
            return point
        else:
            uphill = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if uphill else other
    return best


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic through both points is lowest, within bounds; their middle if nowhere."""
    a, b = (a, b) if a.distance <= b.distance else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.distance - a.distance)
        root = math.sqrt(bend**2 - a.slope * b.slope)
        back = (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ArithmeticError):
        back = math.nan
    if not math.isfinite(back):
        return (low + high) / 2
    return min(max(b.distance - (b.distance - a.distance) * back, low), high)

"""From the console's screens to the 84×84 frame that the network sees."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dqn_dist.messages import SIDE, Pixels

CROP_HEIGHT, CROP_TOP = 110, 18  # the 2013 paper shrinks to 110×84 and keeps a square of that

Taps = tuple[NDArray[np.uint16], NDArray[np.float32]]


class Shrinker:
    """The maximum of two luminance screens, resized by area, in one pass.

    Area averaging is what the 2015 code's "bilinear" routine does when it shrinks an image.
    """

    def __init__(self, height: int, width: int, *, crop: bool) -> None:
        rows = _taps(height, CROP_HEIGHT, CROP_TOP) if crop else _taps(height, SIDE, 0)
        self._taps = (*rows, *_taps(width, SIDE, 0))

    def __call__(self, first: Pixels, second: Pixels, out: Pixels) -> None:
        _shrink(first, second, *self._taps, out)


@cache
def _taps(size: int, resized: int, skipped: int) -> Taps:
    """For each of SIDE output pixels, the input pixels that it overlaps and the share of each."""
    edges = np.arange(skipped, skipped + SIDE + 1)[:, None] * size / resized
    start, end = edges[:-1], edges[1:]
    sources = np.floor(start) + np.arange(int((np.ceil(end) - np.floor(start)).max()))
    overlap = (np.minimum(sources + 1, end) - np.maximum(sources, start)).clip(min=0)
    shares = overlap / overlap.sum(axis=1, keepdims=True)
    # One row for each tap. Unsigned indices spare Numba its check for negative ones.
    return (
        np.ascontiguousarray(sources.clip(max=size - 1).T, np.uint16),
        np.ascontiguousarray(shares.T, np.float32),
    )


@njit(cache=True, fastmath=True)
def _shrink(
    first: Pixels,
    second: Pixels,
    rows: NDArray[np.uint16],
    row_shares: NDArray[np.float32],
    columns: NDArray[np.uint16],
    column_shares: NDArray[np.float32],
    out: Pixels,
) -> None:
    # Rows shrink first. The result is transposed, so that columns shrink as whole vectors too.
    width = first.shape[1]
    line = np.empty(width, np.float32)
    turned = np.empty((width, SIDE), np.float32)
    for y in range(SIDE):
        line[:] = 0
        for tap in range(len(rows)):
            a, b, share = first[rows[tap, y]], second[rows[tap, y]], row_shares[tap, y]
            for x in range(width):
                line[x] += share * np.float32(max(a[x], b[x]))
        for x in range(width):
            turned[x, y] = line[x]
    column = np.empty(SIDE, np.float32)
    for x in range(SIDE):
        column[:] = 0.5  # rounds to nearest
        for tap in range(len(columns)):
            source, share = turned[columns[tap, x]], column_shares[tap, x]
            for y in range(SIDE):
                column[y] += share * source[y]
        for y in range(SIDE):
            out[y, x] = np.int32(column[y])

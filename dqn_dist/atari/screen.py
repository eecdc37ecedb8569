"""The console's screen as luminance, for less than it costs to ask ALE."""

import numpy as np
from ale_py import ALEInterface
from numba import njit
from numpy.typing import NDArray

from dqn_dist.messages import Pixels

_UNKNOWN = 256
_WORD = 8  # pixels compared at once


class Screen:
    """Reads exactly what `getScreenGrayscale` gives.

    ALE converts every pixel each time, but few change from frame to frame. This converts only
    those, with a palette that it learns from ALE whenever a new colour appears.
    """

    def __init__(self, console: ALEInterface) -> None:
        self._console = console
        self._palette = np.full(256, _UNKNOWN, np.uint16)
        self._learn()

    def read(self) -> Pixels:
        """An array that the next call changes."""
        if not _convert(self._console.getScreen(), self._colours, self._palette, self._luminance):
            self._learn()
        return self._luminance

    def _learn(self) -> None:
        self._colours = self._console.getScreen()
        self._luminance = self._console.getScreenGrayscale()
        self._palette[self._colours] = self._luminance


@njit(cache=True)
def _convert(colours: Pixels, known: Pixels, palette: NDArray[np.uint16], out: Pixels) -> bool:
    """Bring `known` and its luminance up to date, and say whether the palette had every colour."""
    new, luminance = colours.reshape(-1), out.reshape(-1)
    new_words, old_words = new.view(np.uint64), known.reshape(-1).view(np.uint64)
    seen = np.uint16(0)
    for word in range(len(new_words)):
        if new_words[word] != old_words[word]:
            old_words[word] = new_words[word]
            for pixel in range(_WORD * word, _WORD * (word + 1)):
                seen |= palette[new[pixel]]
                luminance[pixel] = palette[new[pixel]]
    return bool(seen < _UNKNOWN)

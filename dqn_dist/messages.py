"""What crosses a process boundary."""

from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SIDE = 84  # a frame is SIDE × SIDE bytes of luminance
HISTORY = 4  # frames in the stack that the network sees
SEGMENT_STEPS = 64  # steps in a full segment

Pixels = NDArray[np.uint8]
Weights = dict[str, NDArray[np.float32]]  # in the paper's layout, by parameter name


class Ending(IntFlag):
    """What ended with a step. A life can be lost together with either of the others."""

    NONE = 0
    LIFE_LOST = 1
    GAME_OVER = 2
    TIME_LIMIT = 4

    @property
    def needs_reset(self) -> bool:
        return self >= Ending.GAME_OVER


class Segment(NamedTuple):
    """Consecutive steps of one game with every frame that they need, as one LZ4 block."""

    steps: int
    block: bytes


class Stock(NamedTuple):
    """What a shard holds."""

    segments: int = 0
    steps: int = 0
    bytes: int = 0
    added: int = 0  # segments ever; the next one gets this number


class Packed(NamedTuple):
    """Some of a shard's segments, as a file."""

    data: bytes
    steps: int
    cursor: int  # the number of the segment after them


class Turn(NamedTuple):
    """An actor's credit: play these steps of the run."""

    first_step: int
    steps: int


class Delivery(NamedTuple):
    """What came of a turn."""

    arrived_steps: int  # differs from the steps played by what sits in unfinished segments
    scores: list[float]  # of the games that ended
    stock: Stock | None  # of the shard afterwards, unless it was lost


class LearnerReport(NamedTuple):
    """The learner's total, with means over its latest updates."""

    updates: int = 0
    loss: float | None = None
    q: float | None = None


class EvaluatorReport(NamedTuple):
    cpu_seconds: float  # spent since the previous report
    scores: list[float] | None  # once every game has ended

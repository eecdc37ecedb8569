"""Segments to and from arrays.

A block is LZ4 over four arrays laid end to end, for n rows: n + 4 frames, then n float32 rewards,
n actions and n endings of one byte each. Neighbouring frames are nearly the same, so compressing
them together takes a third to a tenth of what compressing each alone does.

A block may have more rows than its segment has steps. Those are look-ahead for targets that need
more than the next frame; they are never counted or sampled.
"""

from typing import NamedTuple

import lz4.block
import numpy as np
from numpy.typing import NDArray

from dqn_dist.messages import HISTORY, SIDE, Pixels, Segment

FRAME_BYTES = SIDE * SIDE
_ROW_BYTES = FRAME_BYTES + 4 + 1 + 1


class Steps(NamedTuple):
    """A decoded segment. Step t saw `frames[t : t + 4]` and led to `frames[t + 1 : t + 5]`."""

    frames: Pixels
    rewards: NDArray[np.float32]  # unclipped
    actions: NDArray[np.uint8]
    endings: NDArray[np.uint8]  # flags of `Ending`


def encode(rows: Steps) -> Segment:
    return Segment(len(rows.actions), lz4.block.compress(b"".join(array.data for array in rows)))


def decode(segment: Segment) -> Steps:
    """The segment's own steps, as read-only arrays."""
    data = np.frombuffer(lz4.block.decompress(segment.block), np.uint8)
    rows, steps = (len(data) - HISTORY * FRAME_BYTES) // _ROW_BYTES, segment.steps
    frames, rewards, actions, endings = np.split(data, [-6 * rows, -2 * rows, -rows])
    return Steps(
        frames.reshape(-1, SIDE, SIDE)[: steps + HISTORY],
        rewards.view(np.float32)[:steps],
        actions[:steps],
        endings[:steps],
    )

"""How much room decoded steps take."""

import math

from dqn_dist.messages import HISTORY
from dqn_dist.replay.codec import FRAME_BYTES

# Each segment brings four extra frames, so this is enough while segments average 40 steps or more.
POOL_FRAMES_PER_STEP = 1.1
POOL_BYTES_PER_STEP = math.ceil(POOL_FRAMES_PER_STEP * FRAME_BYTES) + 28


def pool_frames(steps: int) -> int:
    return math.ceil(POOL_FRAMES_PER_STEP * steps) + HISTORY

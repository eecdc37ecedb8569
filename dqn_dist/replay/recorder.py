"""Cuts one emulator's play into segments."""

import numpy as np

from dqn_dist.messages import HISTORY, SEGMENT_STEPS, SIDE, Ending, Pixels, Segment
from dqn_dist.replay.codec import Steps, encode


class Recorder:
    """No segment spans two games, and each carries the stack that its first step saw.

    `first_steps` shortens the first segment, so that emulators do not all finish theirs at once.
    """

    def __init__(self, first_steps: int = SEGMENT_STEPS) -> None:
        self._frames = np.zeros((SEGMENT_STEPS + HISTORY, SIDE, SIDE), np.uint8)
        self._rewards = np.zeros(SEGMENT_STEPS, np.float32)
        self._actions, self._endings = np.zeros((2, SEGMENT_STEPS), np.uint8)
        self._steps, self._limit = 0, first_steps
        self._complete: list[Segment] = []

    def begin_game(self, stack: Pixels) -> None:
        self.cut()
        self._frames[:HISTORY] = stack

    def record(self, action: int, reward: float, ending: Ending, next_frame: Pixels) -> None:
        step = self._steps
        self._frames[step + HISTORY] = next_frame
        self._rewards[step], self._actions[step], self._endings[step] = reward, action, ending
        self._steps += 1
        if self._steps == self._limit:
            self.cut()

    def cut(self) -> None:
        """End the current segment here."""
        if n := self._steps:
            frames = self._frames[: n + HISTORY]
            rows = Steps(frames, self._rewards[:n], self._actions[:n], self._endings[:n])
            self._complete.append(encode(rows))
            frames[:HISTORY] = frames[n:]
            self._steps, self._limit = 0, SEGMENT_STEPS

    def take(self) -> list[Segment]:
        """The segments completed since the last call."""
        segments, self._complete = self._complete, []
        return segments

"""Decoded experience on the learner's device."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn_dist.agent.tiled import tile
from dqn_dist.messages import HISTORY
from dqn_dist.replay.codec import FRAME_BYTES, Steps
from dqn_dist.replay.sizes import pool_frames


class Batch(NamedTuple):
    frames: Tensor  # tiled bytes (batch, 5, 7056): the state is the first four, the next the last
    rewards: Tensor
    actions: Tensor
    endings: Tensor


class Pool:
    """Two rings, of steps and of frames. When either is full the oldest segments leave, whole.

    `sample` touches only tensors whose addresses never change, so a CUDA graph can hold it.
    """

    def __init__(self, capacity_steps: int, device: torch.device) -> None:
        self.capacity_steps = capacity_steps
        self.steps = 0
        frames = pool_frames(capacity_steps)
        self._frames = torch.empty(frames, FRAME_BYTES, dtype=torch.uint8, device=device)
        self._rewards = torch.zeros(capacity_steps, device=device)
        # For each step: where its first frame is, its action and its ending.
        self._rows = torch.zeros(capacity_steps, 3, dtype=torch.int64, device=device)
        self._span = torch.zeros(2, dtype=torch.int64, device=device)  # oldest step, step count
        self._window = torch.arange(HISTORY + 1, device=device)
        self._lengths: deque[int] = deque()  # of the segments held, oldest first
        self._next_step = self._next_frame = 0

    def clear(self) -> None:
        self._lengths.clear()
        self.steps = 0

    def add(self, segments: Sequence[Steps]) -> None:
        if not segments:
            return
        for segment in segments:
            self._lengths.append(len(segment.actions))
            self.steps += len(segment.actions)
        while self.steps > self.capacity_steps or self._frames_held() > len(self._frames):
            self.steps -= self._lengths.popleft()
        segments = segments[-len(self._lengths) :]  # more may have come than fit

        frames, rewards, actions, endings = map(np.concatenate, zip(*segments, strict=True))
        owners = np.repeat(np.arange(len(segments)), [len(s.actions) for s in segments])
        first_frames = self._next_frame + np.arange(len(actions)) + HISTORY * owners
        rows = np.stack([first_frames, actions, endings], axis=1)
        tiles = tile(torch.from_numpy(frames).to(self._frames.device))
        self._next_frame = _write(self._frames, self._next_frame, tiles)
        _write(self._rewards, self._next_step, torch.from_numpy(rewards))
        self._next_step = _write(self._rows, self._next_step, torch.from_numpy(rows))
        oldest = (self._next_step - self.steps) % self.capacity_steps
        self._span.copy_(torch.tensor([oldest, self.steps]))

    def sample(self, count: int) -> Batch:
        """Steps chosen uniformly, with replacement, by the device's default generator."""
        oldest, steps = self._span.unbind()
        draws = torch.randint(2**62, (count,), device=steps.device)
        chosen = (oldest + draws % steps) % self.capacity_steps
        first_frames, actions, endings = self._rows[chosen].unbind(dim=1)
        places = (first_frames[:, None] + self._window) % len(self._frames)
        frames = self._frames.index_select(0, places.flatten()).view(count, HISTORY + 1, -1)
        return Batch(frames, self._rewards[chosen], actions, endings)

    def _frames_held(self) -> int:
        return self.steps + HISTORY * len(self._lengths)


def _write(ring: Tensor, start: int, values: Tensor) -> int:
    """Copy `values` in from `start`, wrapping round; return where the next ones go."""
    before_end = min(len(values), len(ring) - start)
    ring[start : start + before_end] = values[:before_end]
    ring[: len(values) - before_end] = values[before_end:]
    return (start + len(values)) % len(ring)

"""One part of the replay memory."""

import numpy as np

from dqn_dist.messages import Packed, Segment, Stock
from dqn_dist.replay.pack import pack, unpack


class Shard:
    """The newest segments that fit in `capacity_steps`, still compressed. No call blocks.

    Segments are numbered as they arrive, so that a reader can follow the shard with a cursor.
    """

    def __init__(self, capacity_steps: int) -> None:
        self._capacity_steps = capacity_steps
        self._segments: dict[int, Segment] = {}
        self._oldest = self._next = 0
        self._steps = self._bytes = 0

    def add(self, segments: list[Segment]) -> Stock:
        for segment in segments:
            self._segments[self._next] = segment
            self._next += 1
            self._steps += segment.steps
            self._bytes += len(segment.block)
        while self._steps > self._capacity_steps:
            evicted = self._segments.pop(self._oldest)
            self._oldest += 1
            self._steps -= evicted.steps
            self._bytes -= len(evicted.block)
        return self.stock()

    def stock(self) -> Stock:
        return Stock(len(self._segments), self._steps, self._bytes, self._next)

    def follow(self, cursor: int, limit: int) -> tuple[list[Segment], int]:
        """Up to `limit` segments from number `cursor` on, and the cursor to pass next time."""
        start = max(cursor, self._oldest)
        end = min(start + limit, self._next)
        return [self._segments[number] for number in range(start, end)], end

    def draw(self, count: int, seed: int) -> list[Segment]:
        """Segments chosen uniformly at random, with replacement."""
        numbers = np.random.default_rng(seed).integers(self._oldest, self._next, count)
        return [self._segments[number] for number in numbers.tolist()]

    def pack(self, cursor: int, limit: int) -> Packed:
        segments, cursor = self.follow(cursor, limit)
        return Packed(pack(segments), sum(segment.steps for segment in segments), cursor)

    def load(self, data: bytes, offset: int, stride: int) -> Stock:
        """Add every `stride`-th segment of a packed file."""
        return self.add(unpack(data)[offset::stride])

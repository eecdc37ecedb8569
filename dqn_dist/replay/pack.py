"""Many segments as one file.

All numbers are little-endian uint32: the format's version, the count n, n pairs of a segment's
steps and its block's length, and then the blocks, still compressed.
"""

from collections.abc import Sequence

import numpy as np

from dqn_dist.messages import Segment

FORMAT_VERSION = 1
_WORD = np.dtype("<u4")


def pack(segments: Sequence[Segment]) -> bytes:
    sizes = [number for segment in segments for number in (segment.steps, len(segment.block))]
    header = np.array([FORMAT_VERSION, len(segments), *sizes], _WORD)
    return b"".join([header.tobytes(), *(segment.block for segment in segments)])


def unpack(data: bytes) -> list[Segment]:
    count = int(np.frombuffer(data, _WORD, 2)[1])
    sizes = np.frombuffer(data, _WORD, 2 * count, offset=8).reshape(count, 2)
    start, segments = 8 + sizes.nbytes, []
    for steps, length in sizes.tolist():
        segments.append(Segment(steps, data[start : start + length]))
        start += length
    return segments

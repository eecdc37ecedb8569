import numpy as np
import torch

from dqn_dist.agent.pool import Pool
from dqn_dist.replay.codec import Steps

CPU = torch.device("cpu")


def numbered_steps(first, count):
    """Steps whose rewards count up from `first`, as do their frames (modulo 251)."""
    frames = np.empty((count + 4, 84, 84), np.uint8)
    frames[:] = (np.arange(first, first + count + 4) % 251)[:, None, None]
    numbers = np.arange(first, first + count)
    small = (numbers % 3).astype(np.uint8)
    return Steps(frames, numbers.astype(np.float32), small, small)


def random_pool(device=CPU, actions=6):
    rng, pool = np.random.default_rng(0), Pool(200, device)
    for _ in range(3):
        frames = rng.integers(256, size=(64, 84, 84), dtype=np.uint8)
        rewards = rng.choice([-5, 0, 0, 1, 20], 60).astype(np.float32)
        endings = rng.choice([0, 0, 0, 1, 2, 3, 4], 60).astype(np.uint8)
        pool.add([Steps(frames, rewards, rng.integers(actions, size=60, dtype=np.uint8), endings)])
    return pool


def untile(tiles):
    """(..., 7056) back to (..., 84, 84), a byte at a time."""
    lead = tiles.shape[:-1]
    return tiles.reshape(*lead, 21, 21, 4, 4).transpose(-2, -3).reshape(*lead, 84, 84)

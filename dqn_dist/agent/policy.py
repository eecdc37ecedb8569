"""ε-greedy action choice for many emulators at once."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from dqn_dist.agent.network import QNetwork
from dqn_dist.agent.precision import choose_dtype
from dqn_dist.agent.tiled import PackedNetwork, TiledNetwork, tile, to_input
from dqn_dist.config.settings import Precision
from dqn_dist.messages import Pixels, Weights

_USUAL_BATCH = 16  # other sizes give the same values


class Policy:
    """Runs on the CPU. Call `load` before it has to act greedily."""

    def __init__(self, architecture: str, actions: int, precision: Precision, seed: int) -> None:
        self._network = QNetwork(architecture, actions).requires_grad_(False)
        self._actions = actions
        self._dtype = choose_dtype(precision, torch.device("cpu"))
        self._rng = np.random.default_rng(seed)

    def load(self, weights: Weights) -> None:
        self._network.load_weights(weights)
        self._fast = (
            PackedNetwork(self._network, self._dtype, _USUAL_BATCH)
            if PackedNetwork.supports(self._dtype)
            else TiledNetwork(self._network, self._dtype)
        )

    @torch.inference_mode()
    def q_values(self, stacks: Sequence[Pixels]) -> NDArray[np.float32]:
        """(stacks, actions)"""
        tiles = tile(torch.from_numpy(np.stack(stacks)))
        return self._fast(to_input(tiles, self._dtype)).numpy()

    def act(self, stacks: Sequence[Pixels], epsilons: float | NDArray[np.float64]) -> list[int]:
        """An action for each stack. Those that act at random skip the network."""
        actions = self._rng.integers(self._actions, size=len(stacks))
        greedy = np.flatnonzero(self._rng.random(len(stacks)) >= epsilons).tolist()
        if greedy:
            actions[greedy] = self.q_values([stacks[i] for i in greedy]).argmax(axis=1)
        chosen: list[int] = actions.tolist()
        return chosen

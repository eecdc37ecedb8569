"""The DQN update. The CPU runs it as it stands, and a GPU replays it as a CUDA graph."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dqn_dist.agent.loss import td_loss, td_targets
from dqn_dist.agent.network import QNetwork
from dqn_dist.agent.optimisers import new_optimiser
from dqn_dist.agent.pool import Batch, Pool
from dqn_dist.agent.precision import choose_dtype
from dqn_dist.agent.tiled import TiledNetwork, to_input
from dqn_dist.config.settings import LearnerSettings


class Updater:
    """Trains `network` on `pool` in rounds of `round_updates`. No round may span a target copy."""

    def __init__(
        self, network: QNetwork, pool: Pool, settings: LearnerSettings, round_updates: int
    ) -> None:
        self.network = network
        self.optimiser = new_optimiser(network, settings)
        self.dtype = choose_dtype(settings.precision, network.head.weight.device)
        self._pool, self._settings, self._round_updates = pool, settings, round_updates
        self.target = network
        if settings.target_every_updates:
            self.target = copy.deepcopy(network).requires_grad_(False)

    def run_round(self, updates: int | None = None) -> Tensor:
        """Do a round, or only `updates`. Return their mean loss and mean max-Q, on the device."""
        updates, size, measures = updates or self._round_updates, self._settings.batch_size, []
        ahead = 1 if self.target is self.network else updates  # one pass serves a frozen target
        for _ in range(updates // ahead):
            batch = self._pool.sample(size * ahead)
            states = to_input(batch.frames[:, :-1], self.dtype)
            parts = (x.split(size) for x in (states, batch.actions, self._targets(batch)))
            measures += [self._update(*part) for part in zip(*parts, strict=True)]
        return torch.stack(measures).mean(dim=0)

    @torch.no_grad()
    def _targets(self, batch: Batch) -> Tensor:
        next_q = TiledNetwork(self.target, self.dtype)(to_input(batch.frames[:, 1:], self.dtype))
        return td_targets(batch.rewards, batch.endings, next_q, self._settings)

    def _update(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        q = TiledNetwork(self.network, self.dtype)(states)
        loss = td_loss(q, actions, targets, self._settings)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return torch.stack([loss.detach(), q.detach().amax(dim=1).mean()])

    def copy_target(self) -> None:
        self.target.load_state_dict(self.network.state_dict())  # in place, as a graph needs

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Rounds run inside leave the weights and the optimiser as they were."""
        saved = [(tensor, tensor.clone()) for tensor in self.learned().values()]
        yield
        for tensor, before in saved:
            tensor.copy_(before)

    def learned(self) -> dict[str, Tensor]:
        """Every tensor that training changes, by the name that a checkpoint gives it."""
        tensors = {}
        for name, parameter in self.network.named_parameters():
            tensors[f"network.{name}"] = parameter.detach()
            tensors[f"target.{name}"] = self.target.get_parameter(name).detach()
            for key, value in self.optimiser.state[parameter].items():
                tensors[f"optimiser.{name}.{key}"] = value
        return tensors

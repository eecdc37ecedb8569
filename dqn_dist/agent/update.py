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
        if settings.target_every_updates:
            self.target = copy.deepcopy(network).requires_grad_(False)
            self._targets_ahead = round_updates  # it is frozen, so one pass serves the round
        else:
            self.target, self._targets_ahead = network, 1

    def run_round(self) -> Tensor:
        """Return the round's mean loss and mean max-Q, on the device."""
        size, measures = self._settings.batch_size, []
        for _ in range(self._round_updates // self._targets_ahead):
            batch = self._pool.sample(size * self._targets_ahead)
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
        saved = {tensor: tensor.detach().clone() for tensor in self._learned()}
        yield
        for tensor in self._learned():
            # State that Adam made during the rehearsal goes back to its starting value.
            tensor.detach().copy_(saved.get(tensor, torch.tensor(0)))

    def _learned(self) -> list[Tensor]:
        moments = [tensor for state in self.optimiser.state.values() for tensor in state.values()]
        return [*self.network.parameters(), *moments]

"""The learner: refreshes its pool, updates the network and copies it to the target."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from dqn_dist.agent.graph import GraphedRound
from dqn_dist.agent.network import new_network
from dqn_dist.agent.pool import Pool
from dqn_dist.agent.update import Updater
from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.errors import RunError
from dqn_dist.messages import LearnerReport, Weights
from dqn_dist.seeds import Stream, derive_seed
from dqn_dist.training.feed import Feed
from dqn_dist.training.plan import Plan
from dqn_dist.training.runtime import Remote


class Learner:
    def __init__(
        self, settings: Settings, plan: Plan, game: Game, shards: Sequence[Remote]
    ) -> None:
        self._settings, self._plan = settings.learner, plan
        seed = derive_seed(settings.run.seed, Stream.LEARNER)
        torch.manual_seed(seed)
        torch.backends.cudnn.benchmark = True
        device = torch.device("cuda" if plan.gpu else "cpu")
        network = new_network(settings.network, game.actions).to(device)
        pool = Pool(plan.pool_steps, device)
        self._feed = Feed(pool, shards, settings.replay.pool_reuse, seed)
        self._updater = Updater(network, pool, settings.learner, plan.round_updates)
        self._updates = self._target_copies = 0

    def train(self, updates: int) -> LearnerReport:
        """Do `updates` updates, a whole number of rounds."""
        self._feed.refresh(updates * self._settings.batch_size)
        period, measures = self._settings.target_every_updates, []
        for _ in range(updates // self._plan.round_updates):
            measures.append(self._run_round())
            self._updates += self._plan.round_updates
            if period and self._updates % period == 0:
                self._updater.copy_target()
                self._target_copies += 1
        loss, q = torch.stack(measures).mean(dim=0).tolist()
        if not math.isfinite(loss + q):
            raise self._diverged("the loss is")
        return LearnerReport(self._updates, self._target_copies, loss, q)

    def weights(self) -> Weights:
        weights = self._updater.network.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._diverged("the weights are")
        return weights

    def arithmetic(self) -> str:
        return str(self._updater.dtype).removeprefix("torch.")

    @cached_property
    def _run_round(self) -> Callable[[], torch.Tensor]:
        """Made on first use, because capturing a graph needs steps in the pool."""
        return GraphedRound(self._updater) if self._plan.gpu else self._updater.run_round

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"Training diverged: {what} not finite by update {self._updates:,}. "
            f"Try a lower learner.lr than {self._settings.lr:g}."
        )

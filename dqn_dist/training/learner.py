"""The learner: refreshes its pool, updates the network and copies it to the target."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from dqn_dist.agent.graph import GraphedRound
from dqn_dist.agent.network import new_network
from dqn_dist.agent.pool import Pool
from dqn_dist.agent.state import load_state, save_state
from dqn_dist.agent.update import Updater
from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.errors import RoleError, RunError
from dqn_dist.messages import LearnerReport, Weights
from dqn_dist.seeds import Stream, derive_seed
from dqn_dist.training.feed import Feed
from dqn_dist.training.plan import Plan
from dqn_dist.training.runtime import Remote


class Learner:
    """Goes on from `state` after `updates` updates, or starts afresh."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        game: Game,
        start: int = 0,
        updates: int = 0,
        state: bytes | None = None,
    ) -> None:
        self._settings, self._plan, self._updates = settings.learner, plan, updates
        self._seed = derive_seed(settings.run.seed, Stream.LEARNER)
        torch.manual_seed(self._seed)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = settings.learner.precision != "float32"
        device = torch.device("cuda" if plan.gpu else "cpu")
        network = new_network(settings.network, game.actions).to(device)
        pool = Pool(plan.pool_steps, device)
        feed_seed = derive_seed(settings.run.seed, Stream.FEED, start)
        self._feed, self._generation = Feed(pool, settings.replay.pool_reuse, feed_seed), 0
        self._updater = Updater(network, pool, settings.learner, plan.round_updates)
        if state:
            load_state(self._updater, state)

    def train(
        self, updates: int, shards: Sequence[Remote], generation: int
    ) -> LearnerReport | None:
        """Do `updates` updates, or none if a shard is lost. A new `generation` refills the pool."""
        if generation != self._generation:
            self._generation = generation
            self._feed.reset()
        try:
            self._feed.refresh(shards, updates * self._settings.batch_size)
        except RoleError:
            return None  # the supervisor is replacing it
        run_round, size = self._run_round, self._plan.round_updates
        # The generator's state is then a matter of the counter, on any device.
        torch.manual_seed(derive_seed(self._seed, self._updates))
        period, end, measures = self._settings.target_every_updates, self._updates + updates, []
        while count := min(end - self._updates, size - self._updates % size):
            measures.append(run_round() if count == size else self._updater.run_round(count))
            self._updates += count
            if period and self._updates % period == 0:
                self._updater.copy_target()
        loss, q = torch.stack(measures).mean(dim=0).tolist()
        if not math.isfinite(loss + q):
            raise self._diverged("the loss is")
        return LearnerReport(self._updates, loss, q)

    def weights(self) -> Weights:
        weights = self._updater.network.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._diverged("the weights are")
        return weights

    def state(self) -> bytes:
        if not all(tensor.isfinite().all() for tensor in self._updater.learned().values()):
            raise self._diverged("the weights or the optimiser's means are")
        return save_state(self._updater)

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

"""Builds the roles that need torch, in their own processes, so that the driver never imports it."""

import os
from collections.abc import Sequence

from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.training.plan import Plan
from dqn_dist.training.runtime import Remote


def actor(
    settings: Settings, game: Game, shards: Sequence[Remote], index: int, count: int
) -> object:
    from dqn_dist.training.actor import Actor

    _use_threads(1)
    return Actor(settings, game, shards, index, count)


def learner(settings: Settings, plan: Plan, game: Game, shards: Sequence[Remote]) -> object:
    if plan.threads + plan.actors > plan.machine.cores:
        # Threads that share their cores should sleep, not spin. Torch reads this as it loads.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from dqn_dist.training.learner import Learner

    _use_threads(plan.threads)
    return Learner(settings, plan, game, shards)


def evaluator(settings: Settings, game: Game) -> object:
    from dqn_dist.training.evaluator import Evaluator

    _use_threads(1)
    return Evaluator(settings, game)


def _use_threads(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)

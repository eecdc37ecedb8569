"""Keeps the learner at the updates that it owes, and its newest weights at hand."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.messages import LearnerReport, Weights
from dqn_dist.runs.snapshots import Snapshot
from dqn_dist.training import roles
from dqn_dist.training.pace import Pace
from dqn_dist.training.plan import Plan
from dqn_dist.training.runtime import Placement, Remote, Reply
from dqn_dist.training.supervision.calls import Calls

PUBLISH_SECONDS = 0.5


class Published(NamedTuple):
    """Weights that are stored once. Passing `reply` to a role hands them over by reference."""

    reply: Reply
    snapshot: Snapshot
    updates: int


class Learning:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        game: Game,
        shards: Sequence[Remote],
        calls: Calls,
        pace: Pace,
    ) -> None:
        self._settings, self._plan, self._calls, self._pace = settings, plan, calls, pace
        placement = Placement("learner", gpu=plan.gpu is not None)
        self.learner = calls.runtime.start(placement, roles.learner, settings, plan, game, shards)
        self.report = LearnerReport()
        self.newest: Published | None = None
        self.training = False
        self._publish()

    @property
    def settled(self) -> bool:
        """Whether `newest` has every update that was asked for."""
        return not self.training and not self._publishing and not self._has_news

    def dispatch(self, *, stopping: bool = False) -> None:
        if self.training:
            return
        due = stopping or self._calls.runtime.now() >= self._published_at + PUBLISH_SECONDS
        if due and self._has_news and not self._publishing:
            self._publish()
        if not stopping and (updates := min(self._pace.owed_updates, self._plan.call_updates)):
            self.training = True
            self._calls.expect(self.learner.call("train", updates), self._trained)

    @property
    def _has_news(self) -> bool:
        return self.newest is None or self.newest.updates < self.report.updates

    def _trained(self, report: LearnerReport) -> None:
        self.training, self.report, self._pace.updates = False, report, report.updates

    def _publish(self) -> None:
        self._publishing, self._published_at = True, self._calls.runtime.now()
        reply = self.learner.call("weights")
        self._calls.expect(reply, partial(self._published, reply, self.report.updates))

    def _published(self, reply: Reply, updates: int, weights: Weights) -> None:
        frames = self._pace.played_steps * self._settings.atari.frame_skip
        self.newest = Published(reply, Snapshot.of_run(self._settings, weights, frames), updates)
        self._publishing = False

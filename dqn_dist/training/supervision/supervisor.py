"""The training loop: hands out work, collects the answers, reports and stores.

It carries no experience. Actors send that straight to the shards, and the learner reads it there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from statistics import fmean

from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.errors import RunError
from dqn_dist.replay.shard import Shard
from dqn_dist.reporting.view import View
from dqn_dist.runs.folder import RunFolder
from dqn_dist.runs.progress import Progress
from dqn_dist.training.exploration import epsilons
from dqn_dist.training.pace import Pace
from dqn_dist.training.plan import Plan
from dqn_dist.training.runtime import Placement, Runtime
from dqn_dist.training.supervision.acting import Acting
from dqn_dist.training.supervision.calls import Calls
from dqn_dist.training.supervision.evaluating import Evaluating
from dqn_dist.training.supervision.keeper import Keeper
from dqn_dist.training.supervision.learning import Learning, Published
from dqn_dist.training.supervision.meter import Meter

GLANCE_SECONDS = 0.5
ROW_SECONDS = 5
STOP_SECONDS = 30  # that the learner gets to hand over its last weights


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        game: Game,
        runtime: Runtime,
        folder: RunFolder,
        views: Sequence[View] = (),
    ) -> None:
        self._settings, self._plan, self._folder, self._views = settings, plan, folder, views
        self._runtime, self._started_at = runtime, runtime.now()
        self._time_limit = 60 * (settings.run.minutes or math.inf)
        self._pace, self._calls = pace, calls = Pace(settings, plan), Calls(runtime)
        self._meter, self._keeper = Meter(pace), Keeper(settings.snapshots, folder)
        self._glance_at = self._row_at = 0.0

        shard_steps = settings.replay.capacity // plan.shards
        shards = [
            runtime.start(Placement(f"shard {i}"), Shard, shard_steps) for i in range(plan.shards)
        ]
        self._learning = Learning(settings, plan, game, shards, calls, pace)
        self._acting = Acting(settings, plan.actors, game, shards, calls, pace)
        self._evaluating = Evaluating(settings, plan.machine.cores, game, calls, self._evaluated)
        calls.expect(
            self._learning.learner.call("arithmetic"),
            lambda dtype: self._note(f"The learner is ready, and computes in {dtype}."),
        )

    def run(self, interrupted: Callable[[], bool] = lambda: False) -> Progress:
        """Train to the end of the budget or until `interrupted`. Even a failure saves weights."""
        try:
            while not (self._finished() or self._seconds() >= self._time_limit or interrupted()):
                self._dispatch()
                self._report()
                self._calls.settle(GLANCE_SECONDS)
            self._collect_last_weights()
        finally:
            progress = self._finish()
        return progress

    def _finished(self) -> bool:
        pace = self._pace
        return pace.arrived_steps >= self._settings.budget_steps and not pace.owed_updates

    def _dispatch(self) -> None:
        self._learning.dispatch()
        if weights := self._learning.newest:
            self._acting.dispatch(weights)
            self._evaluating.dispatch(weights)
            self._keeper.offer(weights.snapshot, self._seconds())

    def _collect_last_weights(self) -> None:
        deadline = self._seconds() + STOP_SECONDS
        while not self._learning.settled:
            if self._seconds() > deadline:
                raise RunError(f"The learner did not answer within {STOP_SECONDS} s of the stop.")
            self._learning.dispatch(stopping=True)
            self._calls.settle(GLANCE_SECONDS)

    def _finish(self) -> Progress:
        progress = self._progress()
        if weights := self._learning.newest:
            frames = progress.frames if self._learning.settled else weights.snapshot.frames
            self._keeper.finish(replace(weights.snapshot, frames=frames))
        self._show(progress, row=True)
        return progress

    def _report(self) -> None:
        seconds = self._seconds()
        self._meter.observe(seconds, self._acting.idle_share, not self._learning.training)
        row = seconds >= self._row_at and self._pace.played_steps > 0
        if row:
            self._row_at = seconds + ROW_SECONDS
        if row or seconds >= self._glance_at:
            self._glance_at = seconds + GLANCE_SECONDS
            self._show(self._progress(), row=row)

    def _show(self, progress: Progress, *, row: bool) -> None:
        if row:
            self._folder.append("progress.jsonl", asdict(progress))
        for view in self._views:
            view.glance(progress)
            if row:
                view.row(progress)

    def _progress(self) -> Progress:
        settings, acting, report = self._settings, self._acting, self._learning.report
        steps, seconds, rates = self._pace.played_steps, self._seconds(), self._meter.rates
        left = self._meter.seconds_left
        left = min(math.inf if left is None else left, max(0, self._time_limit - seconds))
        emulators = self._plan.actors * settings.actors.emulators
        return Progress(
            seconds=round(seconds, 2),
            frames=steps * settings.atari.frame_skip,
            updates=report.updates,
            samples=report.updates * settings.learner.batch_size,
            target_copies=report.target_copies,
            games=acting.games,
            score=fmean(acting.recent_scores) if acting.games else None,
            evaluation_score=self._keeper.score,
            epsilon=round(float(epsilons(settings, steps, emulators).mean()), 6),
            loss=report.loss,
            q=report.q,
            replay_steps=sum(stock.steps for stock in acting.stocks),
            replay_bytes=sum(stock.bytes for stock in acting.stocks),
            frames_per_second=round(rates.steps * settings.atari.frame_skip, 1),
            seconds_left=round(left) if math.isfinite(left) else None,
            actors_waiting=round(rates.actors_waiting, 3),
            learner_waiting=round(rates.learner_waiting, 3),
            waiting=self._meter.waiting,
        )

    def _evaluated(self, weights: Published, scores: list[float]) -> None:
        best = self._keeper.evaluated(weights.snapshot, scores, round(self._seconds(), 2))
        self._note(
            f"Evaluation at {weights.snapshot.frames:,} frames: {fmean(scores):,.1f} over "
            f"{len(scores)} games{', the best so far' if best else ''}."
        )

    def _note(self, text: str) -> None:
        for view in self._views:
            view.note(text)

    def _seconds(self) -> float:
        return self._runtime.now() - self._started_at

"""Decides which weights are kept: numbered ones, the latest and the best."""

import math
from dataclasses import replace
from statistics import fmean

from dqn_dist.config.settings import SnapshotSettings
from dqn_dist.runs.checkpoints import Checkpoint
from dqn_dist.runs.snapshots import Snapshot
from dqn_dist.runs.writer import RunWriter

LATEST_SECONDS = 30


class Keeper:
    def __init__(
        self, settings: SnapshotSettings, run: RunWriter, start: Checkpoint | None
    ) -> None:
        self._every_frames, self._run = settings.every_frames, run
        self._periods: int | None = None
        self._latest_at = -math.inf
        self.best = start.best if start else None
        self.score = start.manifest.counters.evaluation_score if start else None  # the latest
        if self.best:
            run.write_snapshot("best", self.best)

    def offer(self, snapshot: Snapshot, seconds: float) -> None:
        periods = snapshot.frames // self._every_frames
        numbered, self._periods = self._periods not in (None, periods), periods
        if numbered or seconds >= self._latest_at + LATEST_SECONDS:
            self._latest_at = seconds
            self.write(snapshot, numbered=numbered)

    def evaluated(self, snapshot: Snapshot, scores: list[float], seconds: float) -> bool:
        """Record an evaluation, and say whether it is the best so far."""
        self.score = mean = fmean(scores)
        row = {"seconds": seconds, "frames": snapshot.frames, "mean": mean, "scores": scores}
        self._run.evaluations.append(row)
        if self.best and self.best.score is not None and mean < self.best.score:
            return False
        self.best = replace(snapshot, score=mean)
        self._run.write_snapshot("best", self.best)
        return True

    def write(self, snapshot: Snapshot, *, numbered: bool) -> None:
        self._run.write_snapshot("latest", snapshot)
        if numbered:
            self._run.write_snapshot(snapshot.frames, snapshot)
        if self.best is None:  # until something has been scored, the newest is the best
            self._run.write_snapshot("best", snapshot)

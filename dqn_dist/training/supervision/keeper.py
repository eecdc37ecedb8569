"""Decides which weights are kept: numbered ones, the latest and the best."""

from dataclasses import replace
from statistics import fmean

from dqn_dist.config.settings import SnapshotSettings
from dqn_dist.runs.folder import RunFolder
from dqn_dist.runs.snapshots import Snapshot

LATEST_SECONDS = 30


class Keeper:
    def __init__(self, settings: SnapshotSettings, folder: RunFolder) -> None:
        self._every_frames, self._folder = settings.every_frames, folder
        self._periods = 0
        self._latest_at = 0.0
        self._best_score: float | None = None
        self.score: float | None = None  # of the latest evaluation

    def offer(self, snapshot: Snapshot, seconds: float) -> None:
        periods = snapshot.frames // self._every_frames
        numbered, self._periods = periods > self._periods, periods
        if numbered or seconds >= self._latest_at + LATEST_SECONDS:
            self._latest_at = seconds
            self._write(snapshot, numbered=numbered)

    def finish(self, snapshot: Snapshot) -> None:
        self._write(snapshot, numbered=True)

    def evaluated(self, snapshot: Snapshot, scores: list[float], seconds: float) -> bool:
        """Record an evaluation, and say whether it is the best so far."""
        self.score = fmean(scores)
        row = {"seconds": seconds, "frames": snapshot.frames, "mean": self.score, "scores": scores}
        self._folder.append("evaluations.jsonl", row)
        best = self._best_score is None or self.score >= self._best_score
        if best:
            self._best_score = self.score
            self._folder.write_snapshot("best", replace(snapshot, score=self.score))
        return best

    def _write(self, snapshot: Snapshot, *, numbered: bool) -> None:
        self._folder.write_snapshot("latest", snapshot)
        if numbered:
            self._folder.write_snapshot(f"{snapshot.frames:012}", snapshot)
        if self._best_score is None:  # until something has been scored, the newest is the best
            self._folder.write_snapshot("best", snapshot)

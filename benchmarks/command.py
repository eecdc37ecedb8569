"""The product through its real command."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import psutil

Row = dict[str, Any]
STEADY_SECONDS = 120  # takes in one checkpoint


class Run:
    def __init__(self, process: psutil.Popen, path: Path) -> None:
        self.process, self.path = process, path

    def newest_row(self) -> Row | None:
        progress = self.path / "progress.jsonl"
        lines = progress.read_text().split("\n")[:-1] if progress.exists() else []
        return json.loads(lines[-1]) if lines else None

    def wait_for(self, condition: Callable[[Row], object]) -> Row:
        """The newest row of progress, once it meets the condition."""
        while self.process.poll() is None:
            if (row := self.newest_row()) and condition(row):
                return row
            time.sleep(0.2)
        raise SystemExit(f"The run ended early, with exit code {self.process.returncode}.")

    def pss_bytes(self) -> int:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(process.memory_full_info().pss for process in family)


def launch(*args: str) -> psutil.Popen:
    return psutil.Popen([sys.executable, "-m", "dqn_dist", *args], stdout=DEVNULL)


@contextmanager
def started(path: Path, *args: str) -> Iterator[Run]:
    process = launch(*args)
    try:
        yield Run(process, path)
    finally:
        if process.poll() is None:
            process.terminate()
        process.wait()


@contextmanager
def training(*changes: str) -> Iterator[Run]:
    """A Seaquest run with the default settings, but with ε at its final value throughout."""
    with tempfile.TemporaryDirectory() as store:
        options = [f"--set={change}" for change in ("exploration.start=0.01", *changes)]
        args = ["train", "Seaquest", "--store", store, "--name", "run", *options]
        with started(Path(store) / "run", *args) as run:
            yield run


def measure_speed() -> dict[str, float]:
    start = time.monotonic()
    # The warm-up outgrows a CPU's pool, so that the feed works as it does in a long run.
    with training("replay.warmup=140k") as run:
        run.wait_for(lambda row: row["frames"])
        first_frames = time.monotonic() - start
        learning = run.wait_for(lambda row: row["updates"])
        first = run.wait_for(lambda row: row["seconds"] > learning["seconds"] + 10)
        last = run.wait_for(lambda row: row["seconds"] > first["seconds"] + STEADY_SECONDS)
    rate = (last["frames"] - first["frames"]) / (last["seconds"] - first["seconds"])
    return {"first_frames_seconds": first_frames, "frames_per_second": rate}


def measure_memory() -> dict[str, float]:
    with training("replay.warmup=1M", "exploration.start=0.5") as run:
        row = run.wait_for(lambda row: row["evaluation_score"] is not None)
        return {
            "full_replay_pss_gb": run.pss_bytes() / 1e9,
            "bytes_per_step": row["replay_bytes"] / row["replay_steps"],
        }

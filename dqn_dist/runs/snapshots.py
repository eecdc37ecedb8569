"""Snapshots: a network's float32 weights in one safetensors file that says how to play them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors
import safetensors.numpy

from dqn_dist.atari.games import find_game
from dqn_dist.config.resolve import resolve
from dqn_dist.config.settings import AtariSettings, Settings
from dqn_dist.errors import InputError
from dqn_dist.messages import Weights

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Snapshot:
    weights: Weights
    game: str
    frames: int
    architecture: str
    preprocessing: AtariSettings
    score: float | None = None  # the evaluator's mean, if it played these weights

    @classmethod
    def of_run(cls, settings: Settings, weights: Weights, frames: int) -> Self:
        return cls(
            weights, settings.run.game, frames, settings.network.architecture, settings.atari
        )

    def to_bytes(self) -> bytes:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "game": self.game,
            "frames": str(self.frames),
            "actions": str(len(self.weights["head.bias"])),
            "architecture": self.architecture,
            "preprocessing": self.preprocessing.model_dump_json(),
        }
        if self.score is not None:
            metadata["score"] = str(self.score)
        return safetensors.numpy.save(self.weights, metadata)


def read_snapshot(path: str | Path, game: str | None = None) -> Snapshot:
    """Open a snapshot. If `game` is given, weights that were trained on another are refused."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if int(metadata.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release. Upgrade dqn-dist to open it.")
        paper = resolve(metadata["game"], {"recipe": "nature"})  # stands in for what is absent
        preprocessing = json.loads(metadata.get("preprocessing", "{}"))
        snapshot = Snapshot(
            weights,
            metadata["game"],
            int(metadata["frames"]),
            metadata.get("architecture", paper.network.architecture),
            AtariSettings.model_validate(paper.atari.model_dump() | preprocessing),
            float(metadata["score"]) if "score" in metadata else None,
        )
    except KeyError as error:
        raise InputError(f"{path} is not a dqn-dist snapshot: it names no {error}.") from error
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read the snapshot {path}: {error}") from error
    if game is not None and (wanted := find_game(game).id) != snapshot.game:
        raise InputError(f"{path} was trained on {snapshot.game}, so it cannot play {wanted}.")
    return snapshot

"""Rewrite `dqn_dist/atari/games.csv`: each game's action count and replay bytes per step."""

import csv

import numpy as np
from ale_py import roms

from dqn_dist.atari.emulator import Emulator
from dqn_dist.atari.games import TABLE, TWO_PLAYER, Game
from dqn_dist.config.resolve import resolve
from dqn_dist.messages import Segment
from dqn_dist.replay.recorder import Recorder

STEPS = 1920


def measure(game_id: str) -> tuple[str, int, int]:
    console = Game(game_id, actions=0, bytes_per_step=0).open(seed=0, sticky_actions=0)
    game = Game(game_id, len(console.getMinimalActionSet()), bytes_per_step=0)
    return game_id, game.actions, sum(len(s.block) for s in random_segments(game)) // STEPS


def random_segments(game: Game) -> list[Segment]:
    emulator, recorder = Emulator(game, resolve(game.id).atari, seed=0), Recorder()
    recorder.begin_game(emulator.stack)
    for action in np.random.default_rng(0).integers(game.actions, size=STEPS).tolist():
        reward, ending = emulator.step(action)
        recorder.record(action, reward, ending, emulator.stack[-1])
        if ending.needs_reset:
            emulator.reset()
            recorder.begin_game(emulator.stack)
    recorder.cut()
    return recorder.take()


if __name__ == "__main__":
    rows = [measure(name) for name in sorted(roms.get_all_rom_ids()) if name not in TWO_PLAYER]
    with TABLE.open("w") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [("id", "actions", "bytes_per_step"), *rows]
        )

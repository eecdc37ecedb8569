"""One Atari console, as the papers present it to the agent."""

import numpy as np
from ale_py import Action

from dqn_dist.atari.games import Game
from dqn_dist.atari.pixels import Shrinker
from dqn_dist.atari.screen import Screen
from dqn_dist.config.settings import AtariSettings
from dqn_dist.messages import HISTORY, SIDE, Ending, Pixels
from dqn_dist.seeds import Stream, derive_seed


class Emulator:
    """Plays whole games: a lost life is reported, but only `reset` starts a new game.

    `stack` is the observation, (4, 84, 84) bytes with the oldest frame first, and is changed in
    place. `score` is the current game's, unclipped.
    """

    def __init__(self, game: Game, settings: AtariSettings, seed: int) -> None:
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self._console = game.open(seed, settings.sticky_actions)
        self._actions = self._console.getMinimalActionSet()
        height, width = self._console.getScreenDims()
        self._shrink = Shrinker(height, width, crop=settings.resize == "crop")
        self._screen = Screen(self._console)
        self.stack = np.zeros((HISTORY, SIDE, SIDE), np.uint8)
        self.reset()

    def reset(self) -> None:
        console, noop_max = self._console, self._settings.noop_max
        console.reset_game()
        self.score = 0.0
        for _ in range(self._rng.integers(1, noop_max + 1) if noop_max else 0):
            self.score += console.act(Action.NOOP)
            if console.game_over():
                console.reset_game()
                self.score = 0.0
        self._frames = 0
        self._lives = console.lives()
        self.stack[:] = 0
        self._look(previous=None)

    def step(self, action: int) -> tuple[float, Ending]:
        """Repeat an action of the minimal set; return the unclipped reward and what ended."""
        console, settings, button = self._console, self._settings, self._actions[action]
        flicker_max = settings.flicker_max and settings.frame_skip > 1
        reward = 0.0
        for _ in range(settings.frame_skip - 1):
            reward += console.act(button)  # does nothing once the game is over
        previous = self._screen.read().copy() if flicker_max else None
        reward += console.act(button)
        self._look(previous)
        self.score += reward
        self._frames += settings.frame_skip

        # Only a fall means anything: some games always read 0 lives, and some gain lives.
        lives_before, self._lives = self._lives, console.lives()
        ending = Ending.LIFE_LOST if self._lives < lives_before else Ending.NONE
        if console.game_over():
            ending |= Ending.GAME_OVER
        elif self._frames >= settings.max_game_frames:
            ending |= Ending.TIME_LIMIT
        return reward, ending

    def _look(self, previous: Pixels | None) -> None:
        screen = self._screen.read()
        self.stack[:-1] = self.stack[1:]
        self._shrink(screen if previous is None else previous, screen, self.stack[-1])


def open_emulators(game: Game, settings: AtariSettings, count: int, seed: int) -> list[Emulator]:
    """Emulators that each have a seed of their own."""
    return [Emulator(game, settings, derive_seed(seed, Stream.EMULATOR, i)) for i in range(count)]

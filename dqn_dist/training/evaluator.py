"""The evaluator: scores fixed weights on whole games, a little at a time."""

import time

from dqn_dist.agent.policy import Policy
from dqn_dist.atari.emulator import Emulator, open_emulators
from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.messages import EvaluatorReport, Weights
from dqn_dist.seeds import Stream, derive_seed

MAX_EMULATORS = 32
STEPS_PER_CALL = 1000


class Evaluator:
    """Starts exactly `evaluation.games` games and plays every one to its end.

    Keeping the first so many games to finish would favour short ones. The network runs in float32,
    so the score is that of the snapshot itself.
    """

    def __init__(self, settings: Settings, game: Game, start: int = 0) -> None:
        self._protocol = protocol = settings.evaluation
        atari = settings.atari.model_copy(
            update={"noop_max": protocol.noop_max, "max_game_frames": protocol.max_game_frames}
        )
        seed = derive_seed(settings.run.seed, Stream.EVALUATOR, start)
        self._emulators = open_emulators(game, atari, min(protocol.games, MAX_EMULATORS), seed)
        self._policy = Policy(
            settings.network.architecture, game.actions, "float32", derive_seed(seed, Stream.POLICY)
        )
        self._playing: list[Emulator] = []
        self._scores: list[float] = []
        self._cpu_seconds = 0.0

    def begin(self, weights: Weights) -> EvaluatorReport:
        self._policy.load(weights)
        self._playing, self._scores = list(self._emulators), []
        return self._report()

    def play(self) -> EvaluatorReport:
        steps = 0
        while self._playing and steps < STEPS_PER_CALL:
            stacks = [emulator.stack for emulator in self._playing]
            actions = self._policy.act(stacks, self._protocol.epsilon)
            steps += len(actions)
            for emulator, action in zip(tuple(self._playing), actions, strict=True):
                if emulator.step(action)[1].needs_reset:
                    self._scores.append(emulator.score)
                    emulator.reset()
                    if len(self._scores) + len(self._playing) > self._protocol.games:
                        self._playing.remove(emulator)
        return self._report()

    def _report(self) -> EvaluatorReport:
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        return EvaluatorReport(self._cpu_seconds - before, None if self._playing else self._scores)

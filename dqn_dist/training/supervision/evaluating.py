"""Has the newest weights scored beside training, within a share of the CPU."""

from collections.abc import Callable
from functools import cached_property

from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.messages import EvaluatorReport
from dqn_dist.training import roles
from dqn_dist.training.runtime import Placement, Remote
from dqn_dist.training.supervision.calls import Calls
from dqn_dist.training.supervision.learning import Published


class Evaluating:
    """Nothing waits for the evaluator. After each call it rests until it is within its share."""

    def __init__(
        self,
        settings: Settings,
        cores: int,
        game: Game,
        calls: Calls,
        on_scores: Callable[[Published, list[float]], None],
    ) -> None:
        self._settings, self._game, self._calls, self._on_scores = settings, game, calls, on_scores
        self._cores_allowed = settings.evaluation.cpu_share * cores
        self._subject: Published | None = None
        self._next_frames = 0
        self._busy = False
        self._called_at = self._rest_until = calls.runtime.now()

    def dispatch(self, weights: Published) -> None:
        now, protocol = self._calls.runtime.now(), self._settings.evaluation
        if self._busy or now < self._rest_until:
            return
        if self._subject:
            reply = self._evaluator.call("play")
        elif protocol.games and weights.updates and weights.snapshot.frames >= self._next_frames:
            self._subject = weights
            self._next_frames = weights.snapshot.frames + protocol.every_frames
            reply = self._evaluator.call("begin", weights.reply)
        else:
            return
        self._busy, self._called_at = True, now
        self._calls.expect(reply, self._reported)

    @cached_property
    def _evaluator(self) -> Remote:
        """Started when first needed, so that it does not slow the start of the run."""
        placement = Placement("evaluator")
        return self._calls.runtime.start(placement, roles.evaluator, self._settings, self._game)

    def _reported(self, report: EvaluatorReport) -> None:
        self._busy = False
        self._rest_until = self._called_at + report.cpu_seconds / self._cores_allowed
        if report.scores is not None and self._subject:
            self._on_scores(self._subject, report.scores)
            self._subject = None

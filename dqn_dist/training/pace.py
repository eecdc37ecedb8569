"""The replay ratio, held by credit."""

from fractions import Fraction

from dqn_dist.config.settings import Settings
from dqn_dist.training.plan import Plan


class Pace:
    """Counts steps and updates, and says who may work.

    The learner owes `(steps arrived − warm-up) × ratio / batch` updates and does no more. Actors
    get credit while they are less than a lead ahead of the updates done. Steps in unfinished
    segments count against neither, and the lead pays for a whole round, so one side can always go.
    """

    def __init__(self, settings: Settings, plan: Plan) -> None:
        self._budget_steps, self._warmup = settings.budget_steps, settings.replay.warmup
        self._steps_per_update = settings.learner.batch_size / Fraction(str(settings.replay.ratio))
        self._plan = plan
        self.granted_steps = self.played_steps = self.arrived_steps = 0
        self.updates = 0

    def grant(self) -> range:
        """The steps of an actor's next turn; empty if it has to wait."""
        paid_for = self._warmup + self.updates * self._steps_per_update
        under_way = self.granted_steps - self.played_steps
        start = self.granted_steps
        if self.arrived_steps + under_way < paid_for + self._plan.lead_steps:
            self.granted_steps = min(start + self._plan.turn_steps, self._budget_steps)
        return range(start, self.granted_steps)

    def deliver(self, played_steps: int, arrived_steps: int) -> None:
        self.played_steps += played_steps
        self.arrived_steps += arrived_steps

    @property
    def owed_updates(self) -> int:
        return self._updates_for(self.arrived_steps) - self.updates

    @property
    def updates_left(self) -> int:
        return self._updates_for(self._budget_steps) - self.updates

    @property
    def steps_left(self) -> int:
        return self._budget_steps - self.played_steps

    def _updates_for(self, steps: int) -> int:
        """In whole rounds."""
        updates = max(0, steps - self._warmup) // self._steps_per_update
        return updates - updates % self._plan.round_updates

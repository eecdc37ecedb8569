"""Gives actors their turns, first come first served, as the pace allows."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dqn_dist.atari.games import Game
from dqn_dist.config.settings import Settings
from dqn_dist.messages import Delivery, Stock, Turn
from dqn_dist.training import roles
from dqn_dist.training.pace import Pace
from dqn_dist.training.runtime import Placement, Remote
from dqn_dist.training.supervision.calls import Calls
from dqn_dist.training.supervision.learning import Published

RECENT_GAMES = 100


@dataclass
class _Seat:
    actor: Remote
    weights_updates: int | None = None  # which weights it has
    has_unsent: bool = False


class Acting:
    def __init__(
        self,
        settings: Settings,
        count: int,
        game: Game,
        shards: Sequence[Remote],
        calls: Calls,
        pace: Pace,
    ) -> None:
        self._calls, self._pace, self._count = calls, pace, count
        self._shard_order = itertools.cycle(range(len(shards)))
        self._idle: deque[_Seat] = deque()
        self.stocks = [Stock()] * len(shards)
        self.recent_scores: deque[float] = deque(maxlen=RECENT_GAMES)
        self.games = 0
        for index in range(count):
            placement = Placement(f"actor {index}")
            actor = calls.runtime.start(
                placement, roles.actor, settings, game, shards, index, count
            )
            calls.expect(actor.ready(), partial(self._seat, actor))

    @property
    def idle_share(self) -> float:
        return len(self._idle) / self._count

    def dispatch(self, weights: Published) -> None:
        while self._idle and (steps := self._pace.grant()):
            seat, shard = self._idle.popleft(), next(self._shard_order)
            news = None if seat.weights_updates == weights.updates else weights.reply
            seat.weights_updates, seat.has_unsent = weights.updates, True
            reply = seat.actor.call("play", Turn(steps.start, len(steps), shard), news)
            self._calls.expect(reply, partial(self._delivered, seat, shard, len(steps)))
        if not self._pace.steps_left:
            for seat in [seat for seat in self._idle if seat.has_unsent]:
                self._idle.remove(seat)
                seat.has_unsent, shard = False, next(self._shard_order)
                reply = seat.actor.call("flush", shard)
                self._calls.expect(reply, partial(self._delivered, seat, shard, 0))

    def _seat(self, actor: Remote, _: object) -> None:
        self._idle.append(_Seat(actor))

    def _delivered(self, seat: _Seat, shard: int, played_steps: int, delivery: Delivery) -> None:
        self._pace.deliver(played_steps, delivery.arrived_steps)
        self.stocks[shard] = delivery.stock
        self.recent_scores.extend(delivery.scores)
        self.games += len(delivery.scores)
        self._idle.append(seat)

"""The calls that the supervisor is waiting on."""

from collections.abc import Callable
from typing import Any

from dqn_dist.training.runtime import Reply, Runtime


class Calls:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._pending: dict[Reply, Callable[[Any], None]] = {}

    def expect(self, reply: Reply, then: Callable[[Any], None]) -> None:
        self._pending[reply] = then

    def settle(self, seconds: float) -> None:
        """Wait up to `seconds` for replies, and hand each one's value on."""
        for reply in self.runtime.wait(list(self._pending), seconds):
            self._pending.pop(reply)(reply.result())

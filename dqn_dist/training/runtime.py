"""What training needs from whatever runs its roles: Ray, or one process in a test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


class Reply(Protocol):
    def result(self) -> Any:
        """Wait for the call's value. Raises `RunError` if the role failed or died."""


class Remote(Protocol):
    """A running role. It can be handed to other roles."""

    def call(self, method: str, *args: object) -> Reply:
        """Queue a call. An argument that is itself a `Reply` arrives as its value."""

    def ready(self) -> Reply:
        """Answers once the role has been built."""


@dataclass(frozen=True)
class Placement:
    name: str
    gpu: bool = False


class Runtime(Protocol):
    def start(self, placement: Placement, build: Callable[..., object], *args: object) -> Remote:
        """Run `build(*args)` somewhere, and serve its result's methods one call at a time."""

    def wait(self, replies: Sequence[Reply], seconds: float) -> list[Reply]:
        """Those that are ready, as soon as one is or the time is up."""

    def now(self) -> float:
        """Monotonic seconds."""

"""The training runtime, on a Ray cluster that this process has joined."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from dqn_dist.distributed.host import Host
from dqn_dist.errors import DqnError, RunError
from dqn_dist.training.runtime import Placement, Remote, Reply


@dataclass(frozen=True, eq=False)
class RayReply:
    name: str
    ref: "ray.ObjectRef[Any]"

    def result(self) -> Any:
        try:
            return ray.get(self.ref)
        except RayTaskError as error:
            if isinstance(error.cause, DqnError):
                raise error.cause from None
            raise RunError(f"The {self.name} failed:\n{error.traceback_str}") from None
        except RayError as error:
            raise RunError(f"The {self.name} died. Ray says: {error}") from None


@dataclass(frozen=True)
class RayRemote:
    name: str
    host: Any

    def call(self, method: str, *args: object) -> Reply:
        values = (arg.ref if isinstance(arg, RayReply) else arg for arg in args)
        return RayReply(self.name, self.host.call.remote(method, *values))

    def ready(self) -> Reply:
        return RayReply(self.name, self.host.ready.remote())


class RayRuntime:
    """Ray restarts and retries nothing: a call that it repeated could be counted twice."""

    def __init__(self) -> None:
        self._host: Any = ray.remote(Host)

    def start(self, placement: Placement, build: Callable[..., object], *args: object) -> Remote:
        # The plan has shared out the cores already, so Ray is not asked to reserve any.
        host = self._host.options(num_cpus=0, num_gpus=int(placement.gpu), enable_task_events=False)
        return RayRemote(placement.name, host.remote(build, *args))

    def wait(self, replies: Sequence[Reply], seconds: float) -> list[Reply]:
        by_ref = {cast(RayReply, reply).ref: reply for reply in replies}
        if not by_ref:
            time.sleep(seconds)
            return []
        ready, rest = ray.wait(list(by_ref), timeout=seconds)
        if ready and rest:
            ready += ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [by_ref[ref] for ref in ready]

    def now(self) -> float:
        return time.monotonic()

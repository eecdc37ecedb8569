"""The whole system in one process, on a simulated clock."""

import json

from dqn_dist.runs.folder import RunFolder
from dqn_dist.training.supervision.supervisor import Supervisor
from tests.support.settings import plan_for


class InlineReply:
    def __init__(self, value=None, error=None, ready_at=0.0):
        self.value, self.error, self.ready_at = value, error, ready_at

    def result(self):
        if self.error:
            raise self.error
        return self.value


class InlineRemote:
    """Calls run at once, and are answered after the seconds that the runtime gives the method."""

    def __init__(self, role, runtime=None):
        self.role, self.runtime, self.free_at = role, runtime or InlineRuntime(), 0.0

    def call(self, method, *args):
        args = [arg.result() if isinstance(arg, InlineReply) else arg for arg in args]
        cost = self.runtime.seconds.get(f"{type(self.role).__name__}.{method}", 0.001)
        self.free_at = max(self.free_at, self.runtime.clock) + cost
        try:
            return InlineReply(getattr(self.role, method)(*args), ready_at=self.free_at)
        except Exception as error:
            return InlineReply(error=error, ready_at=self.free_at)

    def ready(self):
        return InlineReply()


class InlineRuntime:
    def __init__(self, seconds=None):
        self.seconds, self.clock, self.roles = seconds or {}, 0.0, {}

    def start(self, placement, build, *args):
        self.roles[placement.name] = build(*args)
        return InlineRemote(self.roles[placement.name], self)

    def wait(self, replies, seconds):
        first = min([self.clock + seconds, *(reply.ready_at for reply in replies)])
        self.clock = max(self.clock, first)
        return [reply for reply in replies if reply.ready_at <= self.clock]

    def now(self):
        return self.clock


def train(settings, game, store, runtime=None, name="run", **run_options):
    """Train to the end, and return the run's folder."""
    folder = RunFolder.create(str(store), name, settings)
    plan = plan_for(settings, game)
    Supervisor(settings, plan, game, runtime or InlineRuntime(), folder).run(**run_options)
    return folder.path


def read_rows(run, name="progress.jsonl"):
    return [json.loads(line) for line in (run / name).read_text().splitlines()]

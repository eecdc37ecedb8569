"""What `dqn-dist train` does."""

import click

from dqn_dist.atari.games import all_games
from dqn_dist.cli.signals import stop_requests
from dqn_dist.cli.summary import describe_plan, describe_result
from dqn_dist.config.files import to_toml
from dqn_dist.config.settings import Settings
from dqn_dist.distributed.local import local_cluster
from dqn_dist.errors import RunError
from dqn_dist.reporting.prometheus import metrics_view
from dqn_dist.reporting.terminal import terminal_view
from dqn_dist.runs.folder import RunFolder
from dqn_dist.training.machine import find_gpu, find_machine
from dqn_dist.training.plan import make_plan
from dqn_dist.training.supervision.supervisor import Supervisor


def dry_run(settings: Settings) -> None:
    make_plan(settings, all_games()[settings.run.game], find_machine(), find_gpu)
    click.echo(to_toml(settings), nl=False)


def train(settings: Settings, store: str, name: str | None, metrics_port: int) -> int:
    """Return the exit code: 0, or 128 plus the number of the signal that stopped the run."""
    game = all_games()[settings.run.game]
    plan = make_plan(settings, game, find_machine(), find_gpu)
    with metrics_view(metrics_port) as metrics, stop_requests() as signals:
        folder = RunFolder.create(store, name, settings)
        click.echo(describe_plan(settings, plan, folder.path, metrics.url))
        with (
            terminal_view(settings.budget_steps * settings.atari.frame_skip) as terminal,
            local_cluster(plan) as runtime,
        ):
            supervisor = Supervisor(settings, plan, game, runtime, folder, [terminal, metrics])
            try:
                progress = supervisor.run(interrupted=lambda: bool(signals))
            except RunError as error:
                raise RunError(f"{error}\nWhat the run saved is in {folder.path}.") from None
        click.echo(describe_result(progress, folder.path, interrupted=bool(signals)))
    return 128 + signals[0] if signals else 0

"""The `dqn-dist` command line. Each command imports what it needs, so that refusals are quick."""

import sys
from pathlib import Path

import click

from dqn_dist.errors import DqnError, InputError

_changes = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change one setting."
)
_frames = click.option("--frames", metavar="N", help="The run's total budget, such as 50M.")
_minutes = click.option(
    "--minutes", metavar="M", help="Stop after this long, even with frames left."
)
_actors = click.option(
    "--actors", metavar="N", help="Actor processes, or auto to suit the machine."
)
_store = click.option(
    "--store",
    default="runs",
    metavar="DIR_OR_URL",
    help="A folder (runs/ by default) or s3:// URL.",
)
_metrics_port = click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="P",
    help="The loopback port for Prometheus. By default, any free one.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dqn-dist")
def cli() -> None:
    """Fast, faithful DQN for Atari."""


@cli.command()
@click.argument("game")
@click.option("--recipe", metavar="R", help="fast (the default), nature or nips2013.")
@click.option("--config", type=Path, metavar="FILE.toml", help="Settings to lay over the recipe.")
@_changes
@_frames
@_minutes
@_actors
@click.option("--seed", metavar="N", help="The run's seed, 0 by default.")
@click.option("--name", metavar="NAME", help="The run's name. By default: game, recipe and time.")
@_store
@_metrics_port
@click.option("--dry-run", is_flag=True, help="Print the settings as TOML and start nothing.")
def train(
    game: str,
    config: Path | None,
    changes: tuple[str, ...],
    name: str | None,
    store: str,
    metrics_port: int,
    dry_run: bool,
    **flags: str | None,
) -> None:
    """Train an agent to play GAME, such as Seaquest or ms_pacman."""
    from dqn_dist.cli import training
    from dqn_dist.cli.options import read_settings

    settings = read_settings(game, config, changes, flags)
    if dry_run:
        training.dry_run(settings)
    else:
        sys.exit(training.train(settings, store, name, metrics_port))


@cli.command()
@click.argument("run")
@_frames
@_minutes
@_actors
@_changes
@_metrics_port
def resume(run: str, changes: tuple[str, ...], metrics_port: int, **flags: str | None) -> None:
    """Go on with RUN, a folder or an s3:// URL, from its newest good checkpoint."""
    from dqn_dist.cli import training

    sys.exit(training.resume(run, changes, flags, metrics_port))


@cli.command()
@_store
def runs(store: str) -> None:
    """List the runs in a store."""
    from dqn_dist.cli import browsing

    browsing.list_runs(store)


@cli.command()
@click.argument("run")
@click.option("--which", default="latest", help="latest (the default), best or a number of frames.")
@click.option("-o", "--output", type=Path, required=True, metavar="FILE", help="Where to write it.")
def pull(run: str, which: str, output: Path) -> None:
    """Fetch a snapshot of RUN's weights, and verify its checksum."""
    from dqn_dist.cli import browsing

    browsing.pull(run, which, output)


def main() -> None:
    try:
        cli(prog_name="dqn-dist")
    except DqnError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)

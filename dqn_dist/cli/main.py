"""The `dqn-dist` command line. Each command imports what it needs, so that refusals are quick."""

import sys
from pathlib import Path

import click

from dqn_dist.errors import DqnError, InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dqn-dist")
def cli() -> None:
    """Fast, faithful DQN for Atari."""


@cli.command()
@click.argument("game")
@click.option("--recipe", metavar="R", help="fast (the default), nature or nips2013.")
@click.option("--config", type=Path, metavar="FILE.toml", help="Settings to lay over the recipe.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@click.option("--frames", metavar="N", help="The budget in emulator frames, such as 50M.")
@click.option("--minutes", metavar="M", help="Stop after this long, even with frames left.")
@click.option("--actors", metavar="N", help="Actor processes. By default, sized to the machine.")
@click.option("--seed", metavar="N", help="The run's seed, 0 by default.")
@click.option("--name", metavar="NAME", help="The run's name. By default: game, recipe and time.")
@click.option("--store", default="runs", metavar="DIR", help="Where runs go, runs/ by default.")
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="P",
    help="The loopback port for Prometheus. By default, any free one.",
)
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


def main() -> None:
    try:
        cli(prog_name="dqn-dist")
    except DqnError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)

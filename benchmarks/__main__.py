"""`make bench`: the product beside its limit and a peer, on Seaquest, in one run."""

import json
import platform
from importlib.metadata import version
from typing import TextIO

import click

from benchmarks import actor, checkpoint, command, peer
from dqn_dist.training.machine import find_gpu, find_machine

PARTS = {
    "actor": actor.measure,
    "train": command.measure_speed,
    "peer": peer.measure,
    "memory": command.measure_memory,
    "checkpoint": checkpoint.measure,
}
# Each figure that has a target: which way it must lie, and the target on 2 cores with bfloat16.
TARGETS = {
    "actor_share_of_bare_emulation": (">=", 0.6),
    "first_frames_seconds": ("<=", 15),
    "frames_per_second": (">=", 1300),
    "times_stable_baselines3": (">=", 2.5),
    "full_replay_pss_gb": ("<=", 3.5),
    "bytes_per_step": ("<=", 400),
    "checkpoint_longest_pause_seconds_1M": ("<=", 1),
    "resume_seconds_1M": ("<=", 30),
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--json", "out", type=click.File("w"), help="Also write the figures here.")
def main(parts: tuple[str, ...], out: TextIO | None) -> None:
    """Run PARTS, or all of them. Keep the machine otherwise idle."""
    gpu, figures = find_gpu(), {}
    for part in parts or PARTS:
        click.echo(f"Measuring: {part}", err=True)
        figures.update(PARTS[part]())
    peers = [value for name, value in figures.items() if name.startswith("stable_baselines3")]
    if peers and "frames_per_second" in figures:
        figures["times_stable_baselines3"] = figures["frames_per_second"] / max(peers)
    targets = TARGETS | ({"frames_per_second": (">=", 80_000)} if gpu else {})
    for name, value in figures.items():
        verdict = ""
        if name in targets:
            way, target = targets[name]
            met = value >= target if way == ">=" else value <= target
            verdict = f"target {way} {target:,}: {'met' if met else 'MISSED'}"
        click.echo(f"{name:<48} {value:>12,.2f}  {verdict}")
    if out:
        machine = {
            "cores": find_machine().cores,
            "gpu": gpu and gpu.name,
            "os": platform.platform(),
        }
        versions = {name: version(name) for name in ("dqn-dist", "torch", "ray", "ale-py")}
        out.write(json.dumps({"machine": machine, "versions": versions, **figures}, indent=2))


main()

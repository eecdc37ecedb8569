import ctypes
import re

import pytest
import torch

from dqn_dist.errors import InputError
from dqn_dist.training.machine import Gpu, Machine, find_gpu, find_machine
from tests.support.settings import make_settings, plan_for

GB = 10**9
SERVER, BIG_GPU = Machine(16, 120 * GB), Gpu("H100", 78 * GB)


def test_two_cores_get_one_actor_and_a_pool_under_a_gigabyte():
    plan = plan_for(make_settings())
    assert (plan.actors, plan.shards, plan.threads, plan.pool_steps) == (1, 1, 2, 128_000)


@pytest.mark.parametrize(("gpu_bytes", "whole"), [(78 * GB, True), (6 * GB, False)])
def test_a_gpu_holds_the_whole_replay_if_it_can(gpu_bytes, whole):
    plan = plan_for(make_settings(), machine=SERVER, gpu=Gpu("GPU", gpu_bytes))
    assert plan.actors == 14
    assert (plan.pool_steps == 1_000_000) == whole
    assert plan.pool_steps * 7056 * 68 / 64 < gpu_bytes


@pytest.mark.parametrize("period", [1, 7, 128, 2500, 10_007])
@pytest.mark.parametrize("batch", [32, 256, 4096])
def test_no_round_spans_a_target_copy(period, batch):
    settings = make_settings(learner__target_every_updates=period, learner__batch_size=batch)
    plan = plan_for(settings, machine=SERVER, gpu=BIG_GPU)
    assert period % plan.round_updates == plan.call_updates % plan.round_updates == 0


def test_little_memory_means_fewer_actors_and_a_smaller_pool():
    assert 1 < plan_for(make_settings(), machine=Machine(16, 4 * GB), gpu=BIG_GPU).actors < 14
    assert plan_for(make_settings(), machine=Machine(2, 2.7 * GB)).pool_steps < 128_000


def test_a_replay_that_is_too_large_is_refused_with_a_size_that_fits():
    with pytest.raises(InputError, match=r"needs about 15\d\.\d GB.*16\.0 GB is free") as refusal:
        plan_for(make_settings(replay__capacity="1e9"))
    fits = int(re.search(r"replay.capacity=(\d+) would fit", str(refusal.value))[1])
    assert 12 * GB < plan_for(make_settings(replay__capacity=fits)).memory_bytes <= 16 * GB


@pytest.mark.parametrize(
    ("changes", "gpu", "message"),
    [
        ({"learner.device": "cuda"}, None, "needs 1 CUDA GPU, and torch finds 0"),
        ({"actors.count": 500}, None, "500 actors need at least 125 cores.*has 2 cores"),
        ({"replay.lead": 10}, None, "would deadlock.*Raise it to 32 or more"),
        ({"replay.capacity": "9M", "replay.pool": "9M"}, None, "16.0 GB is free.*replay.pool"),
        ({}, Gpu("small GPU", GB), "on the small GPU, and 1.0 GB is free"),
    ],
)
def test_what_cannot_be_had_is_refused_with_need_and_supply(changes, gpu, message):
    with pytest.raises(InputError, match=message):
        plan_for(make_settings(changes), gpu=gpu)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000",
            "sys/fs/cgroup/pod/cpu.max": "150000 100000",
            "sys/fs/cgroup/pod/box/memory.max": "900",
            "sys/fs/cgroup/pod/box/memory.current": "500",
            "sys/fs/cgroup/pod/box/memory.stat": "anon 400\ninactive_file 100\n",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "900",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "400",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_containers_limits_are_the_machines(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert find_machine(tmp_path) == Machine(cores=1, free_bytes=500)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_driver_that_torch_cannot_use_is_reported(monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: None)
    assert find_gpu() is None
    assert re.search(r"torch can use no GPU: .*(CUDA|NVIDIA)", capsys.readouterr().err)

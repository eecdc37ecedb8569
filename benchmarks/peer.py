"""Stable-Baselines3 on the same game, with the same network, replay ratio and ε."""

import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from dqn_dist.training.machine import find_machine

RATIO, WARMUP_STEPS, TIMED_STEPS = 8, 1024, 4096


def measure() -> dict[str, float]:
    gymnasium.register_envs(ale_py)
    torch.set_num_threads(find_machine().cores)
    return {
        f"stable_baselines3_{envs}_envs_batch_{batch}": _frames_per_second(envs, batch)
        for envs, batch in ((1, 32), (16, 256))
    }


def _frames_per_second(envs: int, batch: int) -> float:
    env = VecFrameStack(make_atari_env("SeaquestNoFrameskip-v4", envs, seed=0), 4)
    model = DQN(
        "CnnPolicy",
        env,
        buffer_size=20_000,
        learning_starts=WARMUP_STEPS // 2,
        batch_size=batch,
        train_freq=batch // (RATIO * envs),
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
    )
    model.learn(WARMUP_STEPS)
    start = time.perf_counter()
    model.learn(TIMED_STEPS, reset_num_timesteps=False)
    return 4 * TIMED_STEPS / (time.perf_counter() - start)

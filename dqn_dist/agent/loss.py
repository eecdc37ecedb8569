"""The Q-learning target and loss (Mnih et al. 2015, Algorithm 1), as pure functions."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dqn_dist.config.settings import LearnerSettings
from dqn_dist.messages import Ending


def td_targets(
    rewards: Tensor, endings: Tensor, next_q: Tensor, settings: LearnerSettings
) -> Tensor:
    """y = r + γ max Q(s', ·), or just r where the episode ends.

    `next_q` is (batch, actions); the rest are (batch,). A time limit is no part of the game, so
    it ends nothing here.
    """
    if settings.clip_rewards:
        rewards = rewards.clamp(-1, 1)
    terminal = Ending.GAME_OVER | (Ending.LIFE_LOST if settings.life_ends_target else Ending.NONE)
    goes_on = (endings & int(terminal)) == 0
    return torch.where(goes_on, rewards + settings.discount * next_q.amax(dim=1), rewards)


def td_loss(q: Tensor, actions: Tensor, targets: Tensor, settings: LearnerSettings) -> Tensor:
    """(y − Q(s, a))², or the 2015 paper's clipped error, reduced over the batch.

    Clipping the error clips the gradient, which is the Huber loss. Clamping the error itself
    would give large errors no gradient at all.
    """
    taken = q.gather(1, actions[:, None])[:, 0]
    loss = F.huber_loss if settings.loss == "clipped" else F.mse_loss
    return loss(taken, targets, reduction=settings.reduction)

"""ε, for each emulator at each step of the run."""

import numpy as np
from numpy.typing import NDArray

from dqn_dist.config.settings import Settings


def epsilons(settings: Settings, step: int, emulators: int) -> NDArray[np.float64]:
    """One for each of the run's `emulators`, once `step` steps have been played."""
    exploration = settings.exploration
    if exploration.schedule == "ladder":
        return np.asarray(0.4 ** np.linspace(1, 8, emulators))  # Horgan et al. 2018
    fallen = min(1, max(0, step - settings.replay.warmup) / exploration.decay_steps)
    return np.full(emulators, (1 - fallen) * exploration.start + fallen * exploration.end)

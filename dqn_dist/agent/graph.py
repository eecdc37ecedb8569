"""A round of updates as one CUDA graph: a single launch in place of hundreds."""

import torch
from torch import Tensor

from dqn_dist.agent.update import Updater

_WARMUP_ROUNDS = 3


class GraphedRound:
    """Call it in place of `updater.run_round`. The pool must already hold some steps."""

    def __init__(self, updater: Updater) -> None:
        # Capture needs cuDNN's choices made and its workspaces allocated beforehand.
        with updater.rehearsal():
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARMUP_ROUNDS):
                    updater.run_round()
            torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._measures = updater.run_round()

    def __call__(self) -> Tensor:
        self._graph.replay()
        return self._measures.clone()

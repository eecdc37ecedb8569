"""The optimisers. Each keeps its state in tensors that start at zero, and fits in a CUDA graph."""

import torch
from torch import nn

from dqn_dist.config.settings import LearnerSettings


class RMSProp(torch.optim.Optimizer):
    """The 2015 code's RMSProp: θ ← θ − lr · g / √(v − m² + eps).

    m and v are running means of g and g², with no bias correction; m stays zero unless `centred`.
    `torch.optim.RMSprop` adds eps outside the root, so no setting of it gives these steps.
    """

    def __init__(
        self, parameters: list[nn.Parameter], *, lr: float, decay: float, eps: float, centred: bool
    ) -> None:
        super().__init__(parameters, {"lr": lr, "decay": decay, "eps": eps, "centred": centred})
        for parameter in parameters:
            self.state[parameter] = {name: torch.zeros_like(parameter) for name in ("m", "v")}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters, decay = group["params"], group["decay"]
        g = [parameter.grad for parameter in parameters]
        m, v = ([self.state[parameter][name] for parameter in parameters] for name in ("m", "v"))
        torch._foreach_mul_(v, decay)
        torch._foreach_addcmul_(v, g, g, 1 - decay)
        root = torch._foreach_add(v, group["eps"])
        if group["centred"]:
            torch._foreach_lerp_(m, g, 1 - decay)
            torch._foreach_addcmul_(root, m, m, -1)
        torch._foreach_sqrt_(root)
        torch._foreach_addcdiv_(parameters, g, root, -group["lr"])


def new_optimiser(network: nn.Module, settings: LearnerSettings) -> torch.optim.Optimizer:
    parameters, lr, eps = list(network.parameters()), settings.lr, settings.eps
    if settings.optimiser == "adam":
        betas, on_gpu = (0.9, settings.decay), parameters[0].is_cuda
        adam = torch.optim.Adam(parameters, lr, betas, eps, fused=True, capturable=on_gpu)
        for p in parameters:  # Adam would make these on its first step, too late to restore them
            means = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            adam.state[p] = {"step": torch.zeros((), device=p.device), **means}
        return adam
    centred = settings.optimiser == "centred_rmsprop"
    return RMSProp(parameters, lr=lr, decay=settings.decay, eps=eps, centred=centred)

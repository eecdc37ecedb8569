"""Which arithmetic a device gets."""

import torch

from dqn_dist.config.settings import Precision


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Auto is bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if precision != "auto":
        fast = precision == "bfloat16"
    elif device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32

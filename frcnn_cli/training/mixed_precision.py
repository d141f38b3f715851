"""The 16-bit type, if any, that a training step computes in. The weights stay in float32."""

import torch

from frcnn_cli.machine import has_native_bfloat16
from frcnn_cli.precision import Precision


def autocast_dtype(precision: Precision, device: torch.device) -> torch.dtype | None:
    """bfloat16 where a device has it, since float16 needs its losses scaled."""
    if precision == "float32":
        return None
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu":
        return torch.bfloat16 if precision == "half" or has_native_bfloat16() else None
    return torch.float16 if precision == "half" else None

"""Which number format a device is quickest in."""

import torch


def trunk_dtype(precision: str, device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it: where it is emulated it is many times slower than fp32."""
    if precision == 'fp32':
        return torch.float32
    if torch.is_autocast_enabled(device.type):  # --amp, which also scales the gradients
        return torch.get_autocast_dtype(device.type)
    return torch.bfloat16 if precision == 'bf16' or _has_bf16(device) else torch.float32


def _has_bf16(device: torch.device) -> bool:
    if device.type == 'cuda':
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == 'cpu'
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # ONEDNN_MAX_CPU_ISA may hide it
    )


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    # A weight cast under no_grad has no graph; reusing that copy later would give it no gradient.
    remember = torch.is_grad_enabled()
    return torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=remember)


def remembering_casts(device: torch.device) -> torch.autocast:
    """Changes no precision. Autocast forgets cast weights only when its outermost block ends."""
    return torch.autocast(device.type, enabled=torch.is_autocast_enabled(device.type))

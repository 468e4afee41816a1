"""AdamW or SGD; or Muon for the convolutions, which learns more in a short run from scratch."""

from collections import defaultdict
from typing import Any

from undersight.learn.extra import require_train_extra
from undersight.learn.schedule import Schedule

with require_train_extra():
    import torch

_MIN_MUON_OUTPUTS = 16  # a narrower convolution is a head, which AdamW suits better
_MUON_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5
_ADAMW_UPDATE_RMS = 0.2  # Muon's update is scaled to this, so that one learning rate serves both


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def orthogonalize_matrices(matrices: torch.Tensor) -> torch.Tensor:
    """Return (batch, rows, columns) matrices with their singular values brought close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    if supports_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class Muon(torch.optim.Optimizer):
    """Muon for convolution kernels. torch's own takes only matrices and always uses bfloat16."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    kernels_by_shape[kernel.shape].append(kernel)
            for kernels in kernels_by_shape.values():
                self._update_kernels(kernels, group["lr"], group["weight_decay"])

    def _update_kernels(self, kernels: list[Any], rate: float, weight_decay: float) -> None:
        directions = []
        for kernel in kernels:
            state = self.state[kernel]
            if not state:
                state["momentum"] = torch.zeros_like(kernel)
            state["momentum"].lerp_(kernel.grad, 1 - _MUON_MOMENTUM)
            directions.append(kernel.grad.lerp(state["momentum"], _MUON_MOMENTUM).flatten(1))
        updates = orthogonalize_matrices(torch.stack(directions))
        scale = _ADAMW_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
        for kernel, update in zip(kernels, updates, strict=True):
            kernel.mul_(1 - rate * weight_decay).sub_(
                update.reshape(kernel.shape), alpha=rate * scale
            )


class Optimiser:
    """The optimisers of one network, as its schedule selects them. Biases do not decay."""

    def __init__(self, network: torch.nn.Module, schedule: Schedule) -> None:
        rate_factors = {}
        if schedule.backbone_rate is not None:
            backbone = network.get_submodule("backbone")
            rate_factors = dict.fromkeys(backbone.parameters(), schedule.backbone_rate)
        kernels, parameters_by_setting = [], defaultdict(list)
        for weights in network.parameters():
            if not weights.requires_grad:
                continue
            is_wide_kernel = weights.ndim == 4 and len(weights) >= _MIN_MUON_OUTPUTS
            if schedule.muon and is_wide_kernel and weights not in rate_factors:
                kernels.append(weights)
                continue
            decay = schedule.weight_decay if weights.ndim > 1 else 0.0
            decay /= weights.numel() if schedule.decay_by_size else 1
            parameters_by_setting[decay, rate_factors.get(weights, 1.0)].append(weights)
        groups: list[dict[str, object]] = [
            {"params": parameters, "weight_decay": decay, "share": rate_factor}
            for (decay, rate_factor), parameters in parameters_by_setting.items()
        ] or [{"params": []}]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, fused=True)
            if schedule.momentum is None
            else torch.optim.SGD(groups, momentum=schedule.momentum)
        ]
        if kernels:
            self.parts.append(Muon(kernels, {"weight_decay": schedule.weight_decay}))

    def update_weights(self, learning_rate: float) -> None:
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = learning_rate * group.get("share", 1.0)
            part.step()

    def get_state(self) -> dict[str, Any]:
        return {type(part).__name__: part.state_dict() for part in self.parts}

    def load_state(self, state: dict[str, Any]) -> None:
        for part in self.parts:
            part.load_state_dict(state[type(part).__name__])

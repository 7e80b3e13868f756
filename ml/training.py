"""The one training loop: seeded, budgeted in steps, stopped early on validation."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ml.detectors.protocol import Account, Draw, Learner
from ml.settings import ModelSettings, TrainingError

_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.05
_FEWEST_STEPS_A_CHECK = 25
_CHECKS = 12
# Checks in a row without a better validation loss.
_PATIENCE = 4
_MEND = "Check the counters for corrupt values, or try another `seed` or a smaller `hidden`."


def default_steps(samples: int, batch: int) -> int:
    """About twenty passes over the samples, within what a CPU does in well under a minute."""
    return min(max(20 * samples // batch, 200), 1500)


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """On a GPU, products in TF32 and sums in float32. Scoring stays in float32, to agree with a CPU's."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if device.type == "cuda" else before)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def train(
    network: Learner,
    draw: Draw,
    draw_held_out: Draw,
    steps: int,
    settings: ModelSettings,
    progress: Callable[[str], None],
) -> Account:
    """Leaves the network with the weights that did best on validation. An epoch is the steps between two checks."""
    generator = torch.Generator().manual_seed(settings.seed)
    # Checking must not cost a short run more than its steps do.
    checks = min(steps // _FEWEST_STEPS_A_CHECK + 1, _CHECKS)
    held_out = [draw_held_out(2 * settings.batch, generator) for _ in range(checks)]
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    # Wide layers diverge at the rate that suits narrow ones.
    peak_rate = _LEARNING_RATE * min(1, (1e5 / sum(weight.numel() for weight in network.parameters())) ** 0.5)
    check_every = math.ceil(steps / checks)
    curve: list[dict[str, float]] = []
    losses: list[Tensor] = []
    best_loss, best_step, best_weights = math.inf, 0, {}
    for step in range(1, steps + 1):
        network.train()
        optimiser.param_groups[0]["lr"] = peak_rate * min(step / (0.05 * steps), 1.05 - step / steps)
        optimiser.zero_grad()
        loss = network.loss(draw(settings.batch, generator), generator, len(curve) + 1)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        losses.append(loss.detach())
        if step % check_every and step < steps:
            continue

        network.eval()
        with torch.no_grad():
            validation_loss = torch.stack([network.loss(batch, generator, 1) for batch in held_out]).mean().item()
        train_loss = torch.stack(losses).mean().item()
        losses.clear()
        if not math.isfinite(train_loss + validation_loss):
            raise TrainingError(f"The loss of {network.name} is not finite by step {step}. {_MEND}")
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise TrainingError(f"A weight of {network.name} is not finite by step {step}. {_MEND}")
        curve.append({"step": step, "train_loss": train_loss, "validation_loss": validation_loss})
        progress(f"{network.name}: step {step} of {steps}, loss {train_loss:.4f}, validation {validation_loss:.4f}")
        if validation_loss < best_loss:
            best_loss, best_step = validation_loss, step
            best_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        elif step - best_step >= _PATIENCE * check_every:
            break
    network.load_state_dict(best_weights)
    return {"steps": curve[-1]["step"], "best_step": best_step, "validation_loss": best_loss, "curve": curve}

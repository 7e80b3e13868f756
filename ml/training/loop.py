"""The one training loop: seeded, budgeted in steps, stopped early on validation."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ml.detectors.account import Account, CurvePoint
from ml.detectors.protocol import Draw, Learner
from ml.model.cuda import ReplayedStep
from ml.settings import SharedSettings, TrainingError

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


def descend(network: Learner, optimiser: torch.optim.Optimizer, samples: Any, epoch: float | Tensor) -> Tensor:
    """One step down the clipped gradient. Gives the loss."""
    optimiser.zero_grad()
    loss = network.loss(samples, epoch)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
    optimiser.step()
    return loss.detach()


def stepper(network: Learner) -> Callable[[Any, float, float], Tensor]:
    """Takes one step on some samples, at a learning rate and in an epoch, and gives the loss."""
    on_gpu = next(network.parameters()).is_cuda
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True, capturable=on_gpu)

    def step(samples: Any, rate: float | Tensor, epoch: float | Tensor) -> Tensor:
        optimiser.param_groups[0]["lr"] = rate
        return descend(network, optimiser, samples, epoch)

    return ReplayedStep(step) if on_gpu else step


def train(
    network: Learner,
    draw: Draw,
    draw_held_out: Draw,
    steps: int,
    settings: SharedSettings,
    progress: Callable[[str], None],
) -> Account:
    """Leaves the network with the weights that did best on validation. An epoch is the steps between two checks."""
    generator = torch.Generator().manual_seed(settings.seed)
    # Checking must not cost a short run more than its steps do.
    checks = min(steps // _FEWEST_STEPS_A_CHECK + 1, _CHECKS)
    held_out = [draw_held_out(2 * settings.batch, generator) for _ in range(checks)]
    take_step = stepper(network)
    # Wide layers diverge at the rate that suits narrow ones.
    peak_rate = _LEARNING_RATE * min(1, (1e5 / sum(weight.numel() for weight in network.parameters())) ** 0.5)
    check_every = math.ceil(steps / checks)
    curve: list[CurvePoint] = []
    losses: list[Tensor] = []
    best_loss, best_step, best_weights = math.inf, 0, {}
    for step in range(1, steps + 1):
        network.train()
        rate = peak_rate * min(step / (0.05 * steps), 1.05 - step / steps)
        losses.append(take_step(draw(settings.batch, generator), rate, len(curve) + 1))
        if step % check_every and step < steps:
            continue

        network.eval()
        with torch.no_grad():
            validation_loss = torch.stack([network.loss(batch, 1) for batch in held_out]).mean().item()
        train_loss = torch.stack(losses).mean().item()
        losses.clear()
        if not math.isfinite(train_loss + validation_loss):
            raise TrainingError(f"The loss of {network.name} is not finite by step {step}. {_MEND}")
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise TrainingError(f"A weight of {network.name} is not finite by step {step}. {_MEND}")
        curve.append(CurvePoint(step=step, train_loss=train_loss, validation_loss=validation_loss))
        progress(f"{network.name}: step {step} of {steps}, loss {train_loss:.4f}, validation {validation_loss:.4f}")
        if validation_loss < best_loss:
            best_loss, best_step = validation_loss, step
            best_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        elif step - best_step >= _PATIENCE * check_every:
            break
    network.load_state_dict(best_weights)
    return Account(steps=curve[-1].step, best_step=best_step, validation_loss=best_loss, curve=curve)

"""What a GPU needs in order to agree with a CPU, and to be kept busy by networks as small as ours."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ml.settings import Device, TrainingError

# cuDNN and the optimiser allocate in their first calls, which a graph cannot record.
_WARM_UP_CALLS = 3


def find_device(wanted: Device) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        # cuDNN's default, TF32, keeps ten bits of each factor.
        backends: Any = torch.backends
        for operation in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            operation.fp32_precision = "ieee"
        return torch.device("cuda")
    if wanted == "cuda":
        raise TrainingError(
            "`cuda` is set as the model's device, but PyTorch finds no GPU. Install a CUDA build of PyTorch on a "
            "machine with one, or set `auto` in its place."
        )
    return torch.device("cpu")


class ReplayedStep:
    """Records a training step as a CUDA graph, and replays that: its hundreds of kernels are then one launch.

    The samples must keep their shapes, and the step must not read a tensor's value on the CPU.
    """

    def __init__(self, step: Callable[[Any, Tensor, Tensor], Tensor]) -> None:
        self._step = step
        self._rate, self._epoch = torch.zeros((), device="cuda"), torch.zeros((), device="cuda")
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, samples: Any, rate: float, epoch: float) -> Tensor:
        self._rate.fill_(rate)
        self._epoch.fill_(epoch)
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            return self._warm_up(samples)
        if self._calls == _WARM_UP_CALLS + 1:
            self._samples = samples
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._loss = self._step(samples, self._rate, self._epoch)
        else:
            for recorded, new in zip(_tensors(self._samples), _tensors(samples), strict=True):
                recorded.copy_(new)
        self._graph.replay()
        return self._loss.clone()

    def _warm_up(self, samples: Any) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self._step(samples, self._rate, self._epoch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss


def _tensors(samples: Any) -> Iterator[Tensor]:
    if isinstance(samples, Tensor):
        yield samples
    else:
        for part in samples:
            yield from _tensors(part)

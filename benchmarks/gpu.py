"""C-MTAD-GAT's training on a GPU, beside the same machine's CPU and beside the plain network on that GPU.

Each step draws its samples from data on the device, as training does. The peer is that of `benchmarks.network`,
stepped the usual way, with cuDNN's default precision.

Run from the checkout: python -m benchmarks.gpu
"""

import time

import torch

from benchmarks.network import SIZES, Peer, build, random_inputs
from ml.detectors.c_mtad_gat.network import CMtadGat
from ml.detectors.protocol import Examples
from ml.model.cuda import find_device
from ml.training import loop as training

# The most that training takes on a CPU.
CPU_THREADS = 4
CASES = [("default", 64), ("default", 1024), ("large", 64), ("large", 256)]


def plain_stepper(network):
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    return lambda samples, rate, epoch: training.descend(network, optimiser, samples, epoch)


def windows_a_second(kind, size, batch, device):
    place = find_device(device)
    if kind is Peer:
        torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "tf32"
    network = build(kind, size).to(place)
    torch.set_num_threads(CPU_THREADS)
    inputs = random_inputs(200, network.sample_bins + 96, SIZES[size][0]).to(place)
    healthy = torch.zeros(inputs.residual.shape[:2], device=place)
    draw = network.sampler(Examples(inputs, network.sample_lead, healthy, healthy[:, 0]))
    step = plain_stepper(network) if kind is Peer else training.stepper(network)
    generator = torch.Generator().manual_seed(0)

    def five_steps():
        losses = [step(network.batch(draw(batch, generator), generator), 1e-3, 1) for _ in range(5)]
        assert torch.stack(losses).isfinite().all()

    five_steps()
    start, steps = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < 2:
        five_steps()
        steps += 5
    return steps * batch / spent


def main():
    find_device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; windows a second")
    for size, batch in CASES:
        gpu, cpu, peer = (
            windows_a_second(kind, size, batch, device)
            for kind, device in ((CMtadGat, "cuda"), (CMtadGat, "cpu"), (Peer, "cuda"))
        )
        print(
            f"  {size:8} batch {batch:5}: GPU {gpu:9,.0f}; CPU {cpu:7,.0f} ({gpu / cpu:.1f}×); "
            f"peer on the GPU {peer:8,.0f} ({gpu / peer:.1f}×)",
            flush=True,
        )


if __name__ == "__main__":
    main()

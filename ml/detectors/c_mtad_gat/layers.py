"""The building blocks of C-MTAD-GAT: context embedding, context-conditioned convolution, GATv2."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.detectors.protocol import Inputs, Layout

LEAK = 0.2


class ContextEmbedding(nn.Module):
    """C_t: the sum of the static and dynamic categories' embeddings and the projected real metadata."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.hour, self.weekday = nn.Embedding(24, width), nn.Embedding(7, width)
        # An unknown category adds nothing.
        self.static = nn.ModuleList(nn.Embedding(count + 1, width, padding_idx=0) for count in layout.category_counts)
        self.metadata = nn.Linear(layout.reals, width) if layout.reals else None
        # A weekday that training never saw must not bring large random weights along.
        nn.init.zeros_(self.weekday.weight)

    def forward(self, inputs: Inputs) -> Tensor:
        """(row, bin, width)."""
        context = self.hour(inputs.calendar[..., 0]) + self.weekday(inputs.calendar[..., 1])
        for column, embedding in enumerate(self.static):
            context = context + embedding(inputs.categories[:, column, None])
        if self.metadata is not None:
            context = context + self.metadata(inputs.reals[:, None])
        return context


class ConditionedConvolution(nn.Module):
    """Convolves the KPI channels, joins them to an MLP of C_t, applies a two-layer CNN and adds X_t back.

    Unpadded and causal, so that overlapping windows share its output: that is four bins shorter than its input.
    """

    def __init__(self, kpis: int, channels: int, width: int, context_width: int | None) -> None:
        super().__init__()
        self.kpi = nn.Conv1d(channels, width, 3)
        self.context = (
            nn.Sequential(nn.Linear(context_width, width), nn.ReLU(), nn.Linear(width, width))
            if context_width
            else None
        )
        # Stored models call its weights `mix.0`.
        self.mix = nn.Sequential(nn.Conv1d(width * (2 if context_width else 1), width, 3))
        self.out = nn.Conv1d(width, kpis, 1)

    def forward(self, x: Tensor, beside: Tensor, context: Tensor | None) -> Tensor:
        """`x` is (row, bin, kpi); `beside` holds the further channels that describe it."""
        features = _convolve(self.kpi, torch.cat([x, beside], 2)).relu()
        if self.context is not None and context is not None:
            features = torch.cat([features, self.context(context[:, 2:])], 2)
        return x[:, 4:] + _convolve(self.out, _convolve(self.mix[0], features).relu())


def _convolve(layer: nn.Module, x: Tensor) -> Tensor:
    """(row, bin, channel), in and out. `conv1d` would copy that to channels first, where it is also slower."""
    weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
    return functional.conv2d(x[:, None].permute(0, 3, 1, 2), weight[:, :, None], bias).permute(0, 2, 3, 1).squeeze(1)


class GraphAttention(nn.Module):
    """GATv2 (Brody et al.) over a complete graph. W[a‖b] = W₁a + W₂b, so each node is projected once."""

    def __init__(self, nodes: int, node_width: int, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(node_width, width), nn.Linear(node_width, width, bias=False)
        self.weight = nn.Parameter(torch.randn(width) / width**0.5)
        # Which KPI, or which bin of the window, a node is cannot be told from its values.
        self.bias = nn.Parameter(torch.zeros(nodes, nodes))

    def forward(self, nodes: Tensor) -> Tensor:
        """(graph, node, node_width), in and out."""
        # With the nodes innermost, the pairwise step runs along long rows and vectorises.
        query, key = self.query(nodes).mT.contiguous(), self.key(nodes).mT.contiguous()
        pairs = functional.leaky_relu_(query[..., :, None] + key[..., None, :], LEAK)
        logits = self.weight.expand(len(nodes), 1, -1).bmm(pairs.flatten(2)).view(-1, *self.bias.shape) + self.bias
        return logits.softmax(2).bmm(nodes).tanh()

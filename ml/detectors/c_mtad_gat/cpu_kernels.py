"""C-MTAD-GAT's attention and GRUs on a CPU, with the windows along the last axis: a window to a vector lane.

The layers' own axes are too short to vectorise well. These functions read the torch layers' weights and give the same
results as those layers, which are what runs on a GPU. All stays in one file because numba's cache watches no other.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ml.detectors.c_mtad_gat.layers import LEAK, GraphAttention

Singles = NDArray[np.float32]

_kernel = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
_inlined = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"}, forceinline=True)

# On AMD's cores oneDNN multiplies twice as fast as `mm`'s MKL, but a call costs more. Not every torch build has it.
_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
_ONEDNN_LEAST_WEIGHTS = 2**14
_LANES = 16
# A Python number would turn the arithmetic into float64.
_LEAK, _ONE, _TWO, _LOG2_E = np.array([LEAK, 1, 2, math.log2(math.e)], np.float32)
# Past e to this power nothing changes in float32, and products of smaller numbers turn denormal, which is slow.
_LARGEST_EXPONENT = np.float32(40)
_POWERS_OF_TWO = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in reversed(range(7)))


def suits(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


def encode(
    features: Tensor, across_kpis: GraphAttention, across_bins: GraphAttention, gru: nn.GRU, window: int
) -> Tensor:
    """The GRU's last state (row · window, hidden) for each whole window of `features` (row, bin, kpi)."""
    by_bin = features.permute(2, 0, 1).contiguous().unfold(2, window, 1).permute(3, 0, 1, 2).flatten(2)
    windows = by_bin.shape[2]
    by_bin = functional.pad(by_bin, (0, -windows % _LANES)).contiguous()
    by_kpi = by_bin.transpose(0, 1).contiguous()
    views = torch.cat([by_bin, _attend(across_kpis, by_kpi).transpose(0, 1), _attend(across_bins, by_bin)], 1)
    products = map(_times(gru.get_parameter("weight_ih_l0")), views)
    for state in _recur(gru, products, views.new_zeros(gru.hidden_size, views.shape[2])):  # noqa: B007
        pass
    return state.T[:windows]


def decode(gru: nn.GRU, state: Tensor, bins: int) -> Tensor:
    """The states (window, bin, hidden) of a GRU that starts from `state` (window, hidden) and reads it at each step."""
    state = state.T.contiguous()
    return torch.stack(list(_recur(gru, [gru.get_parameter("weight_ih_l0") @ state] * bins, state))).permute(2, 0, 1)


def _attend(layer: GraphAttention, nodes: Tensor) -> Tensor:
    """(node, node_width, window), in and out."""
    # `matmul` would transpose and copy the nodes.
    query, key = (part.weight.expand(len(nodes), -1, -1).bmm(nodes) for part in (layer.query, layer.key))
    query = query + layer.query.bias[:, None]
    return _Attention.apply(nodes, query, key, layer.weight, layer.bias, query.requires_grad)


def _recur(gru: nn.GRU, products: Iterable[Tensor], state: Tensor) -> Iterator[Tensor]:
    """The state (hidden, window) after each step, given each step's W_ih·x."""
    own = _times(gru.get_parameter("weight_hh_l0"))
    for product in products:
        state = _Gates.apply(product, own(state), gru.bias_ih_l0, gru.bias_hh_l0, state)
        yield state


def _times(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """x ↦ weight @ x."""
    if _ONEDNN_LINEAR is None or weight.numel() < _ONEDNN_LEAST_WEIGHTS:
        return weight.mm
    transposed = weight.detach().T.contiguous() if torch.is_grad_enabled() else None
    return lambda x: _Product.apply(weight, transposed, x)


def _onednn_mm(left: Tensor, right: Tensor) -> Tensor:
    assert _ONEDNN_LINEAR is not None
    return _ONEDNN_LINEAR(left, right.T, None, "none", [], "")


def _arrays(*tensors: Tensor) -> list[Singles]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, transposed: Tensor | None, x: Tensor) -> Tensor:
        ctx.save_for_backward(transposed, x)
        return _onednn_mm(weight, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        transposed, x = ctx.saved_tensors
        grad = grad.contiguous()
        return _onednn_mm(grad, x.T), None, _onednn_mm(transposed, grad)


class _Attention(torch.autograd.Function):
    """GATv2 after its projections, without ever storing a vector for each pair."""

    @staticmethod
    def forward(ctx: Any, nodes: Tensor, query: Tensor, key: Tensor, weight: Tensor, bias: Tensor, keep: bool) -> Any:
        count, _, lanes = nodes.shape
        shares, out = nodes.new_empty(count if keep else 1, count, lanes), nodes.new_zeros(nodes.shape)
        _attention(*_arrays(nodes, query, key, weight, bias, shares, out))
        ctx.save_for_backward(nodes, query, key, weight, shares, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        nodes, query, key, weight, shares, out = ctx.saved_tensors
        grad = grad * (1 - out.square())
        by_nodes, by_query, by_key, by_logits = (like.new_zeros(like.shape) for like in (nodes, query, key, shares))
        _attention_backward(
            *_arrays(grad, nodes.transpose(0, 1), query, key, shares, shares.transpose(0, 1)),
            *_arrays(by_nodes, by_query, by_key, by_logits),
        )
        # leaky_relu(x) is x times its slope, so the weight's gradient follows from the other two.
        by_weight = (query * by_query).addcmul_(key, by_key).sum((0, 2))
        return by_nodes, by_query * weight[:, None], by_key * weight[:, None], by_weight, by_logits.sum(2), None


class _Gates(torch.autograd.Function):
    """A GRU's step after its two matrix products."""

    @staticmethod
    def forward(ctx: Any, given: Tensor, own: Tensor, given_bias: Tensor, own_bias: Tensor, state: Tensor) -> Tensor:
        gates, out = given.new_empty(given.shape), state.new_empty(state.shape)
        _gates(*_arrays(given, own, given_bias, own_bias, state, gates, out))
        ctx.save_for_backward(own, own_bias, state, gates)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        own, own_bias, state, gates = ctx.saved_tensors
        by_given, by_own, by_state = (like.new_empty(like.shape) for like in (own, own, state))
        _gates_backward(*_arrays(grad, own, own_bias, state, gates, by_given, by_own, by_state))
        return by_given, by_own, by_given.sum(1), by_own.sum(1), by_state


@_inlined
def _exp(x: Any) -> Any:
    """Good to about 1e-6 and, unlike the C library's, vectorises. NaN stays NaN."""
    x = -_LARGEST_EXPONENT if x < -_LARGEST_EXPONENT else x
    x = (_LARGEST_EXPONENT if x > _LARGEST_EXPONENT else x) * _LOG2_E
    whole = np.rint(x)
    power = _POWERS_OF_TWO[0]
    for factor in _POWERS_OF_TWO[1:]:
        power = power * (x - whole) + factor
    return power * np.int32((np.int32(whole if whole == whole else _ONE) + 127) << 23).view(np.float32)


@_inlined
def _sigmoid(x: Any) -> Any:
    return _ONE / (_ONE + _exp(-x))


@_inlined
def _tanh(x: Any) -> Any:
    return _TWO * _sigmoid(_TWO * x) - _ONE


@_inlined
def _leaky(x: Any) -> Any:
    return x if x > _LEAK * x else _LEAK * x


@_inlined
def _add_product(left: Singles, row: int, right: Singles, out: Singles, out_row: int) -> None:
    """Adds `left[row] @ right` to `out[out_row]` in each lane, four terms at a time to spare loads and stores."""
    terms, columns, lanes = right.shape
    for j in range(terms // 4):
        a, b, c, d = 4 * j, 4 * j + 1, 4 * j + 2, 4 * j + 3
        for k in range(columns):
            for n in range(lanes):
                total = out[out_row, k, n] + left[row, a, n] * right[a, k, n] + left[row, b, n] * right[b, k, n]
                out[out_row, k, n] = total + left[row, c, n] * right[c, k, n] + left[row, d, n] * right[d, k, n]
    for j in range(terms - terms % 4, terms):
        for k in range(columns):
            for n in range(lanes):
                out[out_row, k, n] += left[row, j, n] * right[j, k, n]


@_kernel
def _attention(
    nodes: Singles, query: Singles, key: Singles, weight: Singles, bias: Singles, shares: Singles, out: Singles
) -> None:
    """`shares` is (node, node, lane) if the backward pass needs it, and otherwise has one row that all nodes use."""
    count, width, lanes = query.shape
    peak, total = np.empty(lanes, np.float32), np.empty(lanes, np.float32)
    for i in range(count):
        row = min(i, len(shares) - 1)
        peak[:], total[:] = -np.inf, 0
        for j in range(count):
            start = bias[i, j]
            for n in range(lanes):
                shares[row, j, n] = start
            for a in range(width):
                factor = weight[a]
                for n in range(lanes):
                    shares[row, j, n] += factor * _leaky(query[i, a, n] + key[j, a, n])
            for n in range(lanes):
                peak[n] = max(peak[n], shares[row, j, n])
        for j in range(count):
            for n in range(lanes):
                shares[row, j, n] = _exp(shares[row, j, n] - peak[n])
                total[n] += shares[row, j, n]
        for n in range(lanes):
            total[n] = _ONE / total[n]
        for j in range(count):
            for n in range(lanes):
                shares[row, j, n] *= total[n]
        _add_product(shares, row, nodes, out, i)
        for k in range(out.shape[1]):
            for n in range(lanes):
                out[i, k, n] = _tanh(out[i, k, n])


@_kernel
def _attention_backward(
    grad: Singles,
    nodes_transposed: Singles,
    query: Singles,
    key: Singles,
    shares: Singles,
    shares_transposed: Singles,
    by_nodes: Singles,
    by_query: Singles,
    by_key: Singles,
    by_logits: Singles,
) -> None:
    """`by_query` and `by_key` are left without the factor of the attention's weight."""
    count, width, lanes = query.shape
    mean = np.empty(lanes, np.float32)
    for i in range(count):
        _add_product(shares_transposed, i, grad, by_nodes, i)
        _add_product(grad, i, nodes_transposed, by_logits, i)
        mean[:] = 0
        for j in range(count):
            for n in range(lanes):
                mean[n] += shares[i, j, n] * by_logits[i, j, n]
        for j in range(count):
            for n in range(lanes):
                by_logits[i, j, n] = shares[i, j, n] * (by_logits[i, j, n] - mean[n])
            for a in range(width):
                for n in range(lanes):
                    passed = by_logits[i, j, n] * (_ONE if query[i, a, n] + key[j, a, n] > 0 else _LEAK)
                    by_query[i, a, n] += passed
                    by_key[j, a, n] += passed


@_kernel
def _gates(
    given: Singles, own: Singles, given_bias: Singles, own_bias: Singles, state: Singles, gates: Singles, out: Singles
) -> None:
    """The rows of all but the states are torch's: the reset gates, the update gates, the new values."""
    hidden, lanes = state.shape
    for g in range(2 * hidden):
        bias = given_bias[g] + own_bias[g]
        for n in range(lanes):
            gates[g, n] = _sigmoid(given[g, n] + own[g, n] + bias)
    for r in range(hidden):
        u, v = r + hidden, r + 2 * hidden
        bias, inner_bias = given_bias[v], own_bias[v]
        for n in range(lanes):
            out[r, n] = _tanh(given[v, n] + bias + gates[r, n] * (own[v, n] + inner_bias))
        for n in range(lanes):
            gates[v, n] = out[r, n]
        for n in range(lanes):
            out[r, n] += gates[u, n] * (state[r, n] - out[r, n])


@_kernel
def _gates_backward(
    grad: Singles,
    own: Singles,
    own_bias: Singles,
    state: Singles,
    gates: Singles,
    by_given: Singles,
    by_own: Singles,
    by_state: Singles,
) -> None:
    """Each loop writes one row of an array: it would not vectorise if two might overlap."""
    hidden, lanes = state.shape
    for r in range(hidden):
        u, v = r + hidden, r + 2 * hidden
        bias = own_bias[v]
        for n in range(lanes):
            by_state[r, n] = grad[r, n] * gates[u, n]
            by_given[v, n] = grad[r, n] * (_ONE - gates[u, n]) * (_ONE - gates[v, n] * gates[v, n])
        for n in range(lanes):
            by_own[v, n] = by_given[v, n] * gates[r, n]
        for n in range(lanes):
            by_given[u, n] = by_state[r, n] * (_ONE - gates[u, n]) * (state[r, n] - gates[v, n])
        for n in range(lanes):
            by_given[r, n] = by_own[v, n] * (_ONE - gates[r, n]) * (own[v, n] + bias)
    for g in range(2 * hidden):
        for n in range(lanes):
            by_own[g, n] = by_given[g, n]

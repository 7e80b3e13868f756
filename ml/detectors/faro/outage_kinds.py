"""Groups outages into kinds by HDBSCAN on their embeddings, and says which inputs make each kind, by SHAP and LIME."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ml.detectors.account import OutageKind

MOST_KINDS = 12
_MOST_CLUSTERED = 1500
_SMALLEST_SHARES = (0.02, 0.04, 0.08, 0.16)
_EXPLAINED = 16
_LISTED = 10

Predict = Callable[[Tensor], Tensor]
"""From inputs (..., input) to a number each."""


def find_kinds(embedding: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each kind's centre and its rows, the largest kind first. The smallest size of a kind is chosen by silhouette."""
    from sklearn.cluster import HDBSCAN
    from sklearn.metrics import silhouette_score

    rows = torch.arange(0, len(embedding), len(embedding) // _MOST_CLUSTERED + 1)
    points = embedding[rows].cpu().double().numpy()
    best, members = -1.0, [rows] if len(rows) else []
    for size in sorted({max(int(share * len(rows)), 5) for share in _SMALLEST_SHARES if len(rows) >= 20}):
        labels = HDBSCAN(size, min_samples=5, copy=True).fit_predict(points)
        if 2 <= labels.max() + 1 <= MOST_KINDS:
            # Leaving most points out would otherwise be the surest way to a fine silhouette.
            quality = silhouette_score(points[labels >= 0], labels[labels >= 0]) * (labels >= 0).mean()
            if quality > best:
                best, members = quality, [rows[labels == label] for label in range(labels.max() + 1)]
    members.sort(key=len, reverse=True)
    centres = [functional.normalize(embedding[own].mean(0), dim=0) for own in members]
    return torch.stack(centres) if centres else embedding[:0], members


@torch.no_grad()
def describe_kinds(predict: Predict, by_kind: Sequence[Tensor], names: Sequence[str]) -> list[OutageKind]:
    """`by_kind` holds each kind's inputs, for which 0 is normal. Only the first of the inputs have `names`."""
    generator = torch.Generator().manual_seed(0)
    total = sum(map(len, by_kind))
    kinds = []
    for members in by_kind:
        examples = members[:: len(members) // _EXPLAINED + 1]
        shap = torch.stack([shapley(predict, x, generator) for x in examples]).mean(0)
        lime = torch.stack([local_fit(predict, x, generator) for x in examples]).mean(0)
        top = shap[: len(names)].argsort(descending=True)[:_LISTED].tolist()
        sides = ["high" if side > 0 else "low" for side in members.mean(0)[top].tolist()]
        kinds.append(
            OutageKind(
                share=len(members) / total,
                inputs=[names[index] for index in top],
                sides=sides,
                shap=shap[top].tolist(),
                lime=lime[top].tolist(),
            )
        )
    return kinds


def shapley(predict: Predict, x: Tensor, generator: torch.Generator, orders: int = 4) -> Tensor:
    """SHAP values against an input of zeros: what each input adds as they are switched on in random orders."""
    turn = torch.rand(orders, len(x), generator=generator).argsort(1).to(x.device)
    # An order and its reverse make each other's errors cancel.
    turn = torch.cat([turn, len(x) - 1 - turn])
    on = turn[:, None, :] < torch.arange(len(x) + 1, device=x.device)[:, None]
    return predict(x * on).diff(dim=1).gather(1, turn).mean(0)


def local_fit(predict: Predict, x: Tensor, generator: torch.Generator) -> Tensor:
    """LIME's weights: a ridge regression on which inputs are switched on, with samples near `x` counting most."""
    on = (torch.rand(4 * len(x) + 200, len(x), generator=generator) < 0.5).to(x)
    weight = (-(2 * (1 - on.mean(1))).square()).exp()[:, None]
    centred, result = (part - (weight * part).sum(0) / weight.sum() for part in (on, predict(x * on)[:, None]))
    ridge = torch.eye(len(x), device=x.device) * 0.1
    return torch.linalg.solve(centred.T @ (weight * centred) + ridge, centred.T @ (weight * result))[:, 0]

"""C-MTAD-GAT's metrics: pointwise and affiliation (Huet et al., KDD 2022) precision, recall and F1.

The paper names its three averages without defining them. Here Macro is the mean over the (NE, KPI) series that have an
event; Micro pools their bins, or their events; Union merges each NE's KPIs into one series, and is the mean over the
NEs that have an event. Affiliation knows nothing of a series without events, whereas pointwise Micro counts its flags.
"""

import numpy as np

# Zones end on half bins, so the integrands bend only on quarter bins: the midpoint rule is exact.
_STEPS_PER_BIN = 4


def runs(mask):
    """The starts and the ends, half-open, of the runs of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def pointwise(flags, truth):
    """What precision and recall are the means of: a value per flagged bin, and one per labelled bin."""
    return truth[flags], flags[truth]


def affiliation(flags, truth):
    """The same per event: how likely a random time in its zone is to do no better. Precision skips unflagged zones."""
    starts, ends = runs(truth)
    borders = np.concatenate([[0], (ends[:-1] + starts[1:]) / 2, [len(truth)]])
    precisions, recalls = [], np.zeros(len(starts))
    for event, (start, end, low, high) in enumerate(zip(starts, ends, borders, borders[1:], strict=False)):
        time = np.arange(low + 0.5 / _STEPS_PER_BIN, high, 1 / _STEPS_PER_BIN)
        flagged, during = time[flags[time.astype(int)]], time[(start < time) & (time < end)]
        if not len(flagged):
            continue
        off = np.maximum(start - flagged, flagged - end)
        nearer = end - start + np.minimum(off, start - low) + np.minimum(off, high - end)
        precisions.append(np.mean(np.where(off < 0, 1, 1 - nearer / (high - low))))

        after = np.searchsorted(flagged, during)
        off = np.abs(flagged.take([after - 1, after], mode="clip") - during).min(axis=0)
        # A flagged step reaches half its width beyond its middle.
        off = np.maximum(off - 0.5 / _STEPS_PER_BIN, 0)
        recalls[event] = np.mean(1 - (np.minimum(off, during - low) + np.minimum(off, high - during)) / (high - low))
    return np.array(precisions), recalls


def paper_metrics(flags, truth):
    """(precision, recall, F1) by (metric, average), of masks `(ne, kpi, bin)`.

    The last KPI stands for alarms and events that name none, and counts only in Union.
    """
    each = [mask[:, :-1].reshape(-1, mask.shape[-1]) for mask in (flags, truth)]
    results = {}
    for metric in (affiliation, pointwise):
        if each[1].any():
            parts = list(map(metric, *each))
            results[metric.__name__, "Macro"] = _mean_quality(parts)
            results[metric.__name__, "Micro"] = _mean_quality([map(np.concatenate, zip(*parts, strict=True))])
        if truth.any():
            results[metric.__name__, "Union"] = _mean_quality(map(metric, flags.any(axis=1), truth.any(axis=1)))
    return results


def _mean_quality(parts):
    """Flagging nothing has a precision of 0."""
    pairs = [(p.mean() if len(p) else 0.0, r.mean()) for p, r in parts if len(r)]
    return tuple(np.mean([(p, r, 2 * p * r / (p + r or 1)) for p, r in pairs], axis=0).tolist())


def to_mask(spells, nes, kpis, grid, bins):
    """`(ne, kpi, bin)` of the bins that some `Label`s touch; the last KPI is for those naming none."""
    mask = np.zeros((len(nes), len(kpis) + 1, len(bins)), dtype=bool)
    for spell in spells:
        first, stop = np.maximum(grid.bin_at([spell.start_s, spell.end_s + grid.period_s - 1]) - bins.start, 0)
        mask[nes.index(spell.ne), [kpis.index(kpi) for kpi in spell.kpis] or -1, first:stop] = True
    return mask

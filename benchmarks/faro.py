"""Faro on the simulated `roaming` set, with and without labels: `python -m benchmarks.faro`."""

import argparse
import time

import numpy as np
import torch

from benchmarks.sets import DATA, add_lakes_option, lakes_of, run_set
from ml.detectors.protocol import Inputs
from pipelines.feedback.labels import read_labels
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays
from pipelines.lake.tables import SCORES, WINDOWS
from pipelines.models.versions import model_versions
from pipelines.report.evaluation import evaluate
from pipelines.runtime.engine import CORES
from pipelines.training.windows import read_windows


def quality(work, labels):
    grid, elements = work.grid, Elements.load(work)
    nes, bins = list(elements.first_bin), range(model_versions(work)[0].serves_from * grid.per_day, elements.due.stop)
    raised = read_arrays(work.table(SCORES).snapshot, grid, nes, bins, ["score_faro"])[0][..., 0] > 0.5
    normal, minutes = np.ones(raised.shape, dtype=bool), []
    for label in labels:
        first, stop = (int(grid.bin_at(edge_s)) - bins.start for edge_s in (label.start_s, label.end_s))
        if first >= 0:
            during = raised[nes.index(label.ne), first:stop]
            minutes.append(during.argmax() + 1 if during.any() else np.inf)
            normal[nes.index(label.ne), first:stop] = False
    return (
        f"AUC-PR {evaluate(work, labels).auc_pr['score_faro']:.3f}; above a half within 10 minutes for "
        f"{np.mean(np.array(minutes) <= 10):.1%} of {len(minutes)} outages, "
        f"and on {raised[normal].mean():.2%} of normal bins"
    )


def speed(work):
    model = model_versions(work)[0].load()
    series = read_windows(work.table(WINDOWS).snapshot, work.grid, "train").series
    torch.set_num_threads(CORES)
    with torch.inference_mode():
        started = time.perf_counter()
        inputs = Inputs.joined([inputs for *_, inputs in model.prepared(series)])
        prepared = time.perf_counter()
        count = model.assess(model.detectors["faro"], inputs).score.numel()
    ended = time.perf_counter()
    return (
        f"{count / (ended - prepared):,.0f} samples a second on {CORES} cores, and {count / (ended - started):,.0f} "
        f"with residuals and scaling; {sum(w.numel() for w in model.detectors['faro'].parameters()):,} parameters"
    )


if __name__ == "__main__":
    add_lakes_option(parser := argparse.ArgumentParser(description=__doc__))
    lakes, labels = lakes_of(options := parser.parse_args()), read_labels(str(DATA / "roaming/labels.csv"), "UTC")
    for labelled in (True, False):
        work = run_set(lakes, "roaming", labelled)
        print(f"{'with' if labelled else 'without'} labels: {quality(work, labels)}")
    print(speed(work))

"""The pictures, as data URIs. No user's text enters one. Blue, orange and lightness suit colour blindness."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import EngFormatter, MaxNLocator

from ml.series.grid import Floats, Ints
from pipelines.report.traces import Trace
from pipelines.report.uris import image_uri
from pipelines.report.window import Window

Spells = Sequence[tuple[int, int]]

_INK, _BLUE, _BAND, _ORANGE = "#1b1f24", "#0072b2", "#cfe4f5", "#e69f00"
_STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8c959f",
    "axes.formatter.useoffset": False,
}
_MOST_POINTS = 400
# Multiples of the threshold at which the heatmap turns darker.
HEAT_STEPS = (0.5, 1, 2, 8)
HEAT_COLOURS = ("#f6f8fa", "#fde9b8", "#f5a623", "#b5400f", "#3d0a2e")
SILENT_COLOUR, UNSCORED_COLOUR = "#0072b2", "#c4c9cf"


def kpi_plot(trace: Trace, window: Window, episodes: Spells, period_s: int) -> str:
    with rc_context(_STYLE):
        axes, step = _axes(window, episodes), -(-len(trace.time_s) // _MOST_POINTS)
        middle_s = trace.time_s + period_s / 2
        low, high = _pooled(trace.low, step, np.fmin), _pooled(trace.high, step, np.fmax)
        # A counter is never negative, and a share that stops at 1 or 100 is never more.
        seen = np.concatenate([trace.values, trace.normal, [np.nan]])
        least, most = np.fmin.reduce(seen), np.fmax.reduce(seen)
        bounds = 0 if least >= 0 else -np.inf, next((top for top in (1, 100) if 0.98 * top < most <= top), np.inf)
        axes.fill_between(middle_s[::step], np.clip(low, *bounds), np.clip(high, *bounds), color=_BAND, linewidth=0)
        axes.plot(middle_s[::step], trace.normal[::step], color=_BLUE, linewidth=0.9, linestyle="--")
        _line(axes, middle_s, trace.values, step)
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if np.ptp(axes.get_ylim()) >= 1e4:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        return _svg(axes)


def score_plot(time_s: Ints, excess: Floats, window: Window, episodes: Spells, period_s: int) -> str:
    """`excess` is the score over its threshold."""
    with rc_context(_STYLE):
        axes = _axes(window, episodes)
        _line(axes, time_s + period_s / 2, excess.clip(0.05, 50), -(-len(time_s) // _MOST_POINTS))
        axes.axhline(1, color=_BLUE, linewidth=0.9, linestyle="--")
        axes.set(yscale="log", ylim=(0.04, 60))
        axes.set_yticks([0.1, 1, 10], ["0.1×", "1×", "10×"])
        axes.minorticks_off()
        return _svg(axes)


def heat_picture(excess: Floats, silent: np.ndarray) -> str:
    """A pixel for each `(row, column)`. The page stretches it, and labels it."""
    shade = np.where(np.isnan(excess), 0, np.digitize(excess, HEAT_STEPS) + 2)
    colours = [bytes.fromhex(colour[1:]) for colour in (UNSCORED_COLOUR, SILENT_COLOUR, *HEAT_COLOURS)]
    palette = np.array([list(colour) for colour in colours], np.uint8)
    content = io.BytesIO()
    imsave(content, palette[np.where(silent, 1, shade)])
    return image_uri("png", content.getvalue())


def _axes(window: Window, episodes: Spells) -> Axes:
    axes = Figure((3.9, 1.7)).add_axes((0.135, 0.14, 0.81, 0.82))
    for start_s, end_s in episodes:
        # One bin of a week would be too thin to see.
        margin_s = max((window.stop_s - window.start_s) / 100 - (end_s - start_s), 0) / 2
        axes.axvspan(start_s - margin_s, end_s + margin_s, color=_ORANGE, alpha=0.25, linewidth=0, zorder=1.5)
    axes.set_xticks([tick_s for tick_s, _ in window.ticks()], [label for _, label in window.ticks()])
    axes.set_xlim(window.start_s, window.stop_s)
    return axes


def _line(axes: Axes, time_s: np.ndarray, values: Floats, step: int) -> None:
    if step > 1:
        # Each stretch keeps its lowest and its highest value, so a short fault stays in the picture.
        extremes = [_pooled(values, step, pick) for pick in (np.fmin, np.fmax)]
        time_s, values = time_s[::step].repeat(2), np.column_stack(extremes).ravel()
    absent = np.pad(np.isnan(values), 1, constant_values=True)
    alone = np.flatnonzero(absent[:-2] & absent[2:]).tolist()
    axes.plot(
        time_s, values, color=_INK, linewidth=1.2 if len(values) < 200 else 0.8, marker=".", ms=3, markevery=alone
    )


def _pooled(values: Floats, step: int, pick: np.ufunc) -> Floats:
    return pick.reduceat(values, np.arange(0, len(values), step))


def _svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    content = io.BytesIO()
    axes.figure.savefig(content, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type", "Format")))
    return image_uri("svg+xml", content.getvalue())

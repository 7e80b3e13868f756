"""Compiled rolling statistics, a kernel for each family that shares its running state.

Every kernel takes one counter's `series` (ne, bin) and fills `out[rows[s], ne, bin - lead]` for each statistic `s`
of its family, in the order of `FAMILIES`. A negative row means that the statistic was not asked for.

The loops over a window are free of branches and index with unsigned integers, which spares them the test for a
negative index: only then do they vectorise. All stays in one file because numba's cache watches no other.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_exact = njit(nogil=True, cache=True, error_model="numpy")
# These two are inlined because a call would count references to its arrays, which costs as much as the loop.
# The first lets sums be reordered and vectorised; the second is for loops that never meet a NaN.
_reordered = njit(
    nogil=True, cache=True, error_model="numpy", forceinline=True, fastmath={"reassoc", "contract", "nsz"}
)
_finite = njit(nogil=True, cache=True, error_model="numpy", forceinline=True, fastmath={"nnan", "nsz"})

_ONE = np.uint64(1)
_TWO = np.uint64(2)
_VECTOR_WIDTH = 8
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# c·log2(c) in these units fits an int64 for windows of up to 400,000 bins.
_ENTROPY_UNIT = 2.0**40
# A sliding spectrum carries the rounding of the largest value it ever held, so it is rebuilt once that value's
# square is this many times the window's own energy, and in any case after so many windows.
_SPECTRUM_HEADROOM = 1e4
_SPECTRUM_LIFE = 16
_WELCH_SEGMENT = 256  # SciPy's default


@_exact
def fewest_present(window: int) -> int:
    """How many of a window's bins must have a value for it to have statistics."""
    return max(2, (window + 1) // 2)


@_exact
def _aligned(size: int) -> Floats:
    """Zeros that start a cache line: a vector that straddles two costs double."""
    room = np.zeros(size + _VECTOR_WIDTH)
    first = -np.int64(room.ctypes.data // room.itemsize) % _VECTOR_WIDTH
    return room[first : first + size]


@_exact
def _pack(x: Floats, window: int, packed: Floats, before: Ints) -> None:
    """Closes the gaps: the window that ends with bin `t` is `packed[before[t + 1]:before[t + 1 + window]]`."""
    count = 0
    for t in range(len(x)):
        packed[count] = x[t]
        count += math.isfinite(x[t])
        before[t + 1 + window] = count


@_exact
def _put(out: Floats, row: int, ne: int, column: int, value: float) -> None:
    if row >= 0:
        out[np.uint64(row), np.uint64(ne), np.uint64(column)] = value if math.isfinite(value) else np.nan


@_exact
def _blank(out: Floats, rows: Ints, ne: int, column: int) -> None:
    for s in range(len(rows)):
        _put(out, rows[s], ne, column, np.nan)


@_finite
def _replace_sorted(ranked: Floats, source: int, target: int, size: int, leaving: float, entering: float) -> None:
    """Copies the sorted run after `source` to after `target` with one value exchanged. Infinities flank both."""
    read, write = np.uint64(source), np.uint64(target) + _ONE
    for i in range(np.uint64(size)):
        below, here, above = ranked[read + i], ranked[read + i + _ONE], ranked[read + i + _TWO]
        floor = below if below < leaving else here
        ceiling = here if here < leaving else above
        raised = floor if floor > entering else entering
        ranked[write + i] = raised if raised < ceiling else ceiling


@_exact
def _quantile(ranked: Floats, first: int, count: int, q: float) -> float:
    position = q * (count - 1)
    rank = int(position)
    low = ranked[np.uint64(first + rank)]
    return low + (ranked[np.uint64(first + rank + 1)] - low) * (position - rank)


@_exact
def _crossings(packed: Floats, start: int, stop: int, level: float) -> int:
    first = np.uint64(start)
    count = 0
    for i in range(np.uint64(stop - start - 1)):
        count += (packed[first + i] > level) != (packed[first + i + _ONE] > level)
    return count


@_exact
def order_statistics(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    """Keeps the window sorted, with its gaps as infinities at the far end."""
    bins = series.shape[1]
    fewest, start = fewest_present(window), max(0, lead - window + 1)
    packed, before = np.empty(bins), np.zeros(bins + window + 1, np.int64)
    size = -(-window // _VECTOR_WIDTH) * _VECTOR_WIDTH
    ranked = np.empty(2 * (size + _VECTOR_WIDTH))
    r_median, r_min, r_max, r_95, r_99 = rows[0], rows[1], rows[2], rows[3], rows[4]
    r_to_min, r_to_max, r_to_90, r_cross = rows[5], rows[6], rows[7], rows[8]
    for ne in range(series.shape[0]):
        x = series[ne]
        _pack(x, window, packed, before)
        live, spare = 0, size + _VECTOR_WIDTH
        ranked[:] = np.inf
        ranked[live] = ranked[spare] = -np.inf
        for t in range(start, bins):
            entering = x[t] if math.isfinite(x[t]) else np.inf
            leaving = x[t - window] if t - window >= start and math.isfinite(x[t - window]) else np.inf
            _replace_sorted(ranked, live, spare, size, leaving, entering)
            live, spare = spare, live
            if t < lead:
                continue
            low, high, column = before[t + 1], before[t + 1 + window], t - lead
            count = high - low
            if count < fewest:
                _blank(out, rows, ne, column)
                continue
            least, most = ranked[live + 1], ranked[live + count]
            median = 0.5 * ranked[live + (count + 1) // 2] + 0.5 * ranked[live + count // 2 + 1]
            _put(out, r_median, ne, column, median)
            _put(out, r_min, ne, column, least)
            _put(out, r_max, ne, column, most)
            _put(out, r_to_min, ne, column, median - least)
            _put(out, r_to_max, ne, column, most - median)
            if r_95 >= 0:
                _put(out, r_95, ne, column, _quantile(ranked, live + 1, count, 0.95))
            if r_99 >= 0:
                _put(out, r_99, ne, column, _quantile(ranked, live + 1, count, 0.99))
            if r_to_90 >= 0:
                _put(out, r_to_90, ne, column, abs(_quantile(ranked, live + 1, count, 0.9) - median))
            if r_cross >= 0:
                _put(out, r_cross, ne, column, _crossings(packed, low, high, median) * (window - 1) / (count - 1))


@_exact
def sums(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    """Adds the sums from the window's start to a pivot and from the pivot on, so that nothing is ever subtracted.

    The pivot is a value inside the window. Deviations are taken from it, which keeps a small spread on a large level.
    """
    bins = series.shape[1]
    fewest = fewest_present(window)
    packed, before = np.empty(bins), np.zeros(bins + window + 1, np.int64)
    heads = np.zeros((window + 1, 5))
    r_mean, r_std, r_energy, r_change, r_lag = rows[0], rows[1], rows[2], rows[3], rows[4]
    for ne in range(series.shape[0]):
        _pack(series[ne], window, packed, before)
        pivot, summed = -1, 0
        level = total = energy = shift = spread = change = 0.0
        for t in range(lead - window if r_lag >= 0 else lead, bins):
            low, high = (before[t + 1], before[t + 1 + window]) if t >= 0 else (0, 0)
            count = high - low
            mean = std = whole_energy = whole_change = np.nan
            if count >= fewest:
                if low > pivot:
                    pivot = summed = high - 1
                    level = packed[pivot]
                    total = energy = shift = spread = change = 0.0
                    for back in range(1, count):
                        value = packed[pivot - back]
                        heads[back, 0] = heads[back - 1, 0] + value
                        heads[back, 1] = heads[back - 1, 1] + value * value
                        heads[back, 2] = heads[back - 1, 2] + (value - level)
                        heads[back, 3] = heads[back - 1, 3] + (value - level) ** 2
                        heads[back, 4] = heads[back - 1, 4] + abs(packed[pivot - back + 1] - value)
                while summed < high:
                    value = packed[summed]
                    total += value
                    energy += value * value
                    shift += value - level
                    spread += (value - level) ** 2
                    change += abs(value - packed[max(summed - 1, pivot)])
                    summed += 1
                back = pivot - low
                variance = (heads[back, 3] + spread) / count - ((heads[back, 2] + shift) / count) ** 2
                std = 0.0 if variance < 0 else math.sqrt(variance)
                moved = heads[back, 4] + change
                mean = (heads[back, 0] + total) / count if moved else level
                whole_energy = (heads[back, 1] + energy) * (window / count)
                whole_change = moved * ((window - 1) / (count - 1))
            if t >= lead:
                _put(out, r_mean, ne, t - lead, mean)
                _put(out, r_std, ne, t - lead, std)
                _put(out, r_energy, ne, t - lead, whole_energy)
                _put(out, r_change, ne, t - lead, whole_change)
            if t + window < bins:
                _put(out, r_lag, ne, t + window - lead, mean)


@_exact
def end_to_end_slope(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    bins = series.shape[1]
    fewest, start, row = fewest_present(window), max(0, lead - window + 1), rows[0]
    for ne in range(series.shape[0]):
        x = series[ne]
        first, last, count = start, start, 0
        for t in range(start, bins):
            if math.isfinite(x[t]):
                last = t
                count += 1
            if t - window >= start and math.isfinite(x[t - window]):
                count -= 1
            while first < t and (first <= t - window or not math.isfinite(x[first])):
                first += 1
            if t >= lead:
                _put(out, row, ne, t - lead, (x[last] - x[first]) / (last - first) if count >= fewest else np.nan)


@_exact
def _copies(x: Floats, start: int, stop: int, one: float, other: float) -> tuple[int, int]:
    first = np.uint64(start)
    ones = others = 0
    for i in range(np.uint64(stop - start)):
        ones += x[first + i] == one
        others += x[first + i] == other
    return ones, others


@_exact
def value_entropy(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    """Keeps Σ c·log2(c) over the counts of the distinct values, as an integer so that it cannot drift."""
    bins = series.shape[1]
    fewest, start, row = fewest_present(window), max(0, lead - window + 1), rows[0]
    weight = np.zeros(window + 1, np.int64)
    for c in range(2, window + 1):
        weight[c] = int(c * math.log2(c) * _ENTROPY_UNIT + 0.5)
    for ne in range(series.shape[0]):
        x = series[ne]
        count = total = 0
        for t in range(start, bins):
            entering = x[t]
            leaving = x[t - window] if t - window >= start else np.nan
            if entering != leaving:
                like_entering, like_leaving = _copies(x, max(start, t - window + 1), t, entering, leaving)
                if math.isfinite(leaving):
                    total -= weight[like_leaving + 1] - weight[like_leaving]
                    count -= 1
                if math.isfinite(entering):
                    total += weight[like_entering + 1] - weight[like_entering]
                    count += 1
            if t >= lead:
                bits = (weight[count] - total) / (count * _ENTROPY_UNIT) if count >= fewest else np.nan
                _put(out, row, ne, t - lead, bits)


@_reordered
def _slide(spectrum: Floats, turn: Floats, step: float) -> None:
    """One step of a sliding DFT; both arrays are (real and imaginary, frequency)."""
    for k in range(spectrum.shape[1]):
        real, imaginary = spectrum[0, k] + step, spectrum[1, k]
        spectrum[0, k] = real * turn[0, k] - imaginary * turn[1, k]
        spectrum[1, k] = real * turn[1, k] + imaginary * turn[0, k]


@_reordered
def _log(value: float) -> float:
    """A logarithm good to 1e-12 that, unlike the C library's, vectorises. Finite at 0, so 0·log(0) is 0."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * (2 / 13))))))
    return float(np.int32(exponent) * math.log(2.0) + s * series)


@_reordered
def _power_sums(values: Floats, gaps: Floats, fill: float) -> tuple[float, float]:
    """Σ p and Σ p·log(p) over the power spectrum of a window whose gaps hold `fill`."""
    total = weighted = 0.0
    for k in range(values.shape[1]):
        power = (values[0, k] + fill * gaps[0, k]) ** 2 + (values[1, k] + fill * gaps[1, k]) ** 2
        total += power
        weighted += power * _log(power)
    return total, weighted


@_exact
def spectral_entropy(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    """Slides two DFTs, of the values less a level and of the gaps, which together put the mean into each gap."""
    bins = series.shape[1]
    fewest, row, terms = fewest_present(window), rows[0], window // 2
    packed, before = np.empty(bins), np.zeros(bins + window + 1, np.int64)
    # The padding turns by zero, so it holds no power.
    size = -(-terms // _VECTOR_WIDTH) * _VECTOR_WIDTH
    spectra = _aligned(6 * size).reshape(3, 2, size)
    turn, values, gaps = spectra[0], spectra[1], spectra[2]
    for k in range(terms):
        turn[0, k] = math.cos(2 * math.pi * (k + 1) / window)
        turn[1, k] = math.sin(2 * math.pi * (k + 1) / window)
    scale = 1 / math.log(terms) if terms > 1 else 0.0
    totals, weights = np.empty(bins - lead), np.empty(bins - lead)
    for ne in range(series.shape[0]):
        x = series[ne]
        _pack(x, window, packed, before)
        level = shift = peak = 0.0
        slid = built = -window * _SPECTRUM_LIFE - 1
        seen = changed = holes = 0
        for t in range(lead, bins):
            low, high = before[t + 1], before[t + 1 + window]
            while seen < high:
                changed = changed if packed[seen] == packed[changed] else seen
                seen += 1
            if high - low < fewest or changed <= low:
                totals[t - lead], weights[t - lead] = 1.0, np.nan if high - low < fewest else 0.0
                continue
            rebuild = t - slid >= window or t - built > window * _SPECTRUM_LIFE
            while True:
                if rebuild:
                    values[:] = 0.0
                    gaps[:] = 0.0
                    level, shift, peak, holes = packed[high - 1], 0.0, 0.0, 0
                    slid, built = t - window, t
                while slid < t:
                    slid += 1
                    entering = x[slid] - level if slid >= 0 else np.nan
                    leaving = 0.0 if slid <= built else x[slid - window] - level if slid >= window else np.nan
                    opened, closed = not math.isfinite(entering), not math.isfinite(leaving)
                    entering, leaving = 0.0 if opened else entering, 0.0 if closed else leaving
                    _slide(values, turn, entering - leaving)
                    if holes or opened:
                        _slide(gaps, turn, float(int(opened) - int(closed)))
                        holes += int(opened) - int(closed)
                    shift += entering - leaving
                    peak = max(peak, entering * entering)
                total, weighted = _power_sums(values, gaps, shift / (high - low) if holes else 0.0)
                if rebuild or peak * terms < _SPECTRUM_HEADROOM * total:
                    break
                rebuild = True
            totals[t - lead], weights[t - lead] = total, weighted
        # In a loop of their own, these logarithms vectorise too.
        for column in range(bins - lead):
            entropy = (_log(totals[column]) - weights[column] / totals[column]) * scale
            _put(out, row, ne, column, 0.0 if entropy < 0 else entropy)


@_exact
def _tapered_variance(x: Floats, start: int, taper: Floats) -> tuple[float, float]:
    """Σ taper·(x − mean)² and Σ taper over the present values of the segment that begins at `start`."""
    level, shift, count = np.nan, 0.0, 0
    for t in range(max(start, 0), start + len(taper)):
        if math.isfinite(x[t]):
            level = level if count else x[t]
            shift += x[t] - level
            count += 1
    power = weight = 0.0
    for t in range(max(start, 0), start + len(taper)):
        if math.isfinite(x[t]):
            power += taper[t - start] * (x[t] - level - shift / count) ** 2
            weight += taper[t - start]
    return power, weight


@_exact
def welch_power(series: Floats, window: int, lead: int, rows: Ints, out: Floats) -> None:
    """By Parseval's theorem the sum of Welch's spectrum is a tapered variance, so no transform is needed."""
    bins = series.shape[1]
    fewest, row, segment = fewest_present(window), rows[0], min(window, _WELCH_SEGMENT)
    packed, before = np.empty(bins), np.zeros(bins + window + 1, np.int64)
    taper = np.empty(segment)
    for i in range(segment):
        taper[i] = math.sin(math.pi * i / segment) ** 4  # Hann's window, squared
    for ne in range(series.shape[0]):
        x = series[ne]
        _pack(x, window, packed, before)
        for t in range(lead, bins):
            power = weight = 0.0
            if before[t + 1 + window] - before[t + 1] >= fewest:
                for start in range(t - window + 1, t - segment + 2, segment // 2):
                    more_power, more_weight = _tapered_variance(x, start, taper)
                    power += more_power
                    weight += more_weight
            _put(out, row, ne, t - lead, segment * power / weight)


FAMILIES: dict[tuple[str, ...], Callable[[Floats, int, int, Ints, Floats], None]] = {
    (
        "median",
        "min",
        "max",
        "quan95",
        "quan99",
        "meddiffmin",
        "meddiffmax",
        "medquan90",
        "medcross",
    ): order_statistics,
    ("mean", "std", "tot_energy", "abs_change", "lag_mean"): sums,
    ("tot_connline",): end_to_end_slope,
    ("entropy",): value_entropy,
    ("spec_entr",): spectral_entropy,
    ("welch_power",): welch_power,
}

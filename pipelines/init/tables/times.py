"""Works out which columns hold the time, how it is spelled, and how long a period is."""

import re
from dataclasses import dataclass

import numpy as np

from ml.series.grid import DAY_S, Floats, Ints
from pipelines.config.errors import ConfigError, InputError
from pipelines.init.tables.columns import Column, follows
from pipelines.readers.stamps import ORDERS, possible_orders, read_hours, read_stamps, readings, spell_date
from pipelines.readers.table import CellError, shown

_TIME_NAME = r"time|date|stamp|epoch|\b(ts|day|period|start|begin)\b"
_END_NAME = r"\b(end|ending|stop|to|until)\b|endtime"
_DURATION = re.compile(r"(?i)(?:pt)?(\d{1,5}) ?(s|m|h|d|)[a-z()]*")
_PERIOD_NAME = r"granul|^(gp|rop|interval|duration|period|resolution)( (s|sec|min|mins|minutes|length|duration))?$"
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S}


@dataclass(frozen=True)
class Times:
    columns: tuple[Column, ...]
    clock_s: Floats
    """(row,), NaN where a row has no time."""
    order: str | None
    zoned: bool
    ends: bool
    length_s: int | None
    """What the table says of its period, by a second stamp or a granularity."""
    spare: tuple[Column, ...]
    """Columns that say the same again."""


def find_times(columns: list[Column], given: Column | None, order: str | None) -> Times:
    stamped = [column for column in columns if column is given or _holds_stamps(column)]
    if not stamped:
        raise InputError("no column holds times. Name it with --time, and write its times as 2026-03-04 05:15.")
    rough = {column: _roughly(column) for column in stamped}
    chosen = given or min(
        stamped,
        key=lambda c: (
            not c.is_text and (not c.named(_TIME_NAME) or len(c.values) == 1),
            # A report's own time, or a cell's day on air, has fewer values than the stamp.
            -round(np.log2(len(np.unique(rough[c][~np.isnan(rough[c])])))),
            c.named(_END_NAME),
            not c.named(r"start|begin"),
            np.nanmean(rough[c]),
        ),
    )
    order = _date_order(chosen, order)
    try:
        stamps = read_stamps(chosen.values, order)
    except CellError as error:
        cell = shown(chosen.values[error.index].as_py())
        raise ConfigError(f"column {chosen.name!r}: {cell} does not fit --date-order {order}. Give another.") from None
    clock_s = stamps.clock_s[chosen.codes]
    if np.isnan(clock_s).all():
        raise ConfigError(f"--time: column {chosen.name!r} holds no times. Name another.")
    minutes = np.nan_to_num(clock_s // 60).astype(np.int64)
    spare = [c for c in stamped if c is not chosen and (c.is_text or (len(c.values) > 1 and follows(c, minutes)))]
    ends = chosen.named(_END_NAME) or bool(chosen.matches(r"[ T]24:00").any())
    hour = _hour_column(columns, chosen) if np.nansum(stamps.clock_s % DAY_S) == 0 else None
    if hour:
        hours_s = read_hours(hour.values)
        clock_s = clock_s + hours_s[hour.codes]
        ends = hour.named(_END_NAME) or bool((hours_s == DAY_S).any())
    granularities = [column for column in columns if column is not chosen and _granularity_s(column)]
    lengths = [_granularity_s(column) for column in granularities]
    for column in spare:
        if column.named(_END_NAME) or chosen.named(_END_NAME):
            lengths.insert(0, _commonest(np.abs(_roughly(column, order)[column.codes] - clock_s)))
    spare += granularities + [c for c in columns if c is not hour and c is not chosen and _is_calendar(c, clock_s)]
    return Times(
        (chosen, hour) if hour else (chosen,),
        clock_s,
        order,
        bool(stamps.zoned.any()),
        ends,
        next(filter(None, lengths), None),
        tuple(dict.fromkeys(column for column in spare if column is not hour)),
    )


def find_period(clock_s: Floats, series: Ints) -> int | None:
    """The commonest step within a series."""
    by_series = np.lexsort((clock_s, series))
    return _commonest(np.diff(clock_s[by_series])[np.diff(series[by_series]) == 0])


def _commonest(steps_s: Floats) -> int | None:
    # Pollers are a few seconds early or late.
    rounded = np.where(steps_s > 45, np.round(steps_s / 60) * 60, steps_s)
    lengths, counts = np.unique(rounded[rounded > 0], return_counts=True)
    return int(lengths[counts.argmax()]) if len(lengths) else None


def _roughly(column: Column, order: str | None = None) -> Floats:
    """Each value's time, by any order that fits."""
    found = map(readings, column.values.to_pylist())
    return np.array([(f.get(order) or next(iter(f.values()))).clock_s if f else np.nan for f in found], np.float64)


def _holds_stamps(column: Column) -> bool:
    some = column.values[:: max(1, len(column.values) // 50)].to_pylist()
    if not any(map(readings, some)):
        return False
    times_s = _roughly(column)
    if column.share(~np.isnan(times_s)) < 0.5 or column.blank_share > 0.5:
        return False
    if column.is_text:
        return True
    # Any large counter could be epoch seconds, but not in even steps; and ids could be Excel's days.
    steps_s = np.diff(np.unique(times_s[~np.isnan(times_s)]))
    step_s, named = _commonest(steps_s[steps_s >= 30]) or 0, column.named(_TIME_NAME)
    if not len(steps_s):
        return named
    # Pollers are a few seconds apart, so only whole minutes are compared.
    minutes = np.unique(np.round(times_s[~np.isnan(times_s)] / 60))
    even = len(minutes) > 1 and np.mean(np.diff(minutes) * 60 == step_s) > 0.7
    near_the_minute = np.nanmean(np.abs((times_s + 30) % 60 - 30) < 10) > 0.9
    return bool(even and near_the_minute and step_s <= DAY_S - (not named))


def _date_order(column: Column, given: str | None) -> str | None:
    texts = column.values.to_pylist()
    orders = possible_orders(texts)
    if orders == [None]:
        return None
    if given:
        return given
    open_dates = [text for text in texts if readings(text) and None not in readings(text)]
    if len(orders) > 1 and "-" not in open_dates[0][:4]:
        # 13/03/25 is not meant as the year 2013.
        orders = [order for order in orders if order != "ymd"]
    if not orders:
        raise ConfigError(f"column {column.name!r} has some dates day first and some month first. Export it again.")
    if len(orders) > 1:
        text = max(open_dates, key=lambda text: len(set(readings(text).values())))
        either = " or ".join(
            f"{spell_date(readings(text)[order])} ({ORDERS[order]}, --date-order {order})" for order in orders if order
        )
        raise ConfigError(f"column {column.name!r}: {shown(text)} may be {either}. Give one of those flags.")
    return orders[0]


def _hour_column(columns: list[Column], date: Column) -> Column | None:
    def fits(column: Column) -> bool:
        if column is date or len(column.values) > 1500 or column.blank_share > 0.5:
            return False
        if column.share(~np.isnan(read_hours(column.values))) < 0.9:
            return False
        if column.share(column.matches(":")) > 0.5 or column.named(r"^(start |begin |end )?(hours?|hr|hh?|time)\b"):
            return True
        # Cell ids do not run through exactly a day's hours, and a counter's values are not this even.
        counts = column.counts[column.matches(r"^\d\d?$")]
        return len(counts) == 24 and counts.max() < 2.5 * counts.min() and not column.named(r"\bid\b|cell|port")

    fitting = filter(fits, columns)
    return min(fitting, key=lambda c: (c.named(_END_NAME), abs(c.position - date.position)), default=None)


def _granularity_s(column: Column) -> int | None:
    commonest = column.values[int(column.counts.argmax())].as_py()
    match = _DURATION.fullmatch(commonest)
    if not match or column.counts.max() < 0.9 * column.counts.sum() - 3:
        return None
    if not column.named(_PERIOD_NAME) and not re.search(r"(?i)\d ?(min|hour|day)", commonest):
        return None
    count = int(match[1])
    # A bare number is minutes, as Huawei's 15 and 1440, or seconds, as 900.
    length_s = count * _UNIT_S[match[2].lower() or ("m" if count <= 120 or count == 1440 else "s")]
    return length_s if length_s and DAY_S % length_s == 0 else None


def _is_calendar(column: Column, clock_s: Floats) -> bool:
    """A notebook's `hour` or `weekday` beside the stamp."""
    if not column.named(r"^(year|month|week|day|weekday|day of week|dow|hour|minute|time|end time)$"):
        return False
    return follows(column, np.nan_to_num(clock_s // 60).astype(np.int64))

"""The time that a report covers, and the local ticks along it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from ml.series.grid import DAY_S
from pipelines.alarms.listing import Wanted
from pipelines.config.errors import ConfigError, NotYetError
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.tables import ALARMS, COUNTERS, SCORES
from pipelines.runtime.work import Work

_MOST_DAYS = 400
_TICK_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720, 1440, 2880)


@dataclass(frozen=True)
class Window:
    start_s: int
    stop_s: int
    timezone: str
    reaches_now: bool = False
    """What began after the newest score belongs to it too: a feed that has stopped."""

    @classmethod
    def asked(cls, works: list[Work], first: date | None, last: date | None, days: int = 1) -> "Window":
        """Between local days. An open end is the newest score, and an open start so many `days` before the end."""
        zone, spans = works[0].domain.timezone, [span for w in works for span in judged_rows(w).spans]
        if not spans:
            raise NotYetError(f"Nothing has been scored in {works[0].config.lake} yet. Run `kpiwatch run`.")
        scored = cls(min(span.start_s for span in spans), max(span.stop_s for span in spans), zone)
        stop_s = min(day_bounds_s(last, zone)[1], scored.stop_s) if last else scored.stop_s
        start_s = max(day_bounds_s(first, zone)[0] if first else stop_s - days * DAY_S, scored.start_s)
        if start_s >= stop_s:
            there = " to ".join(f"{scored.at(edge_s):%Y-%m-%d}" for edge_s in (scored.start_s, scored.stop_s - 1))
            raise ConfigError(f"There are no scores for those days. Choose among {there}.")
        if stop_s - start_s > _MOST_DAYS * DAY_S:
            raise ConfigError(f"A report covers {_MOST_DAYS} days at most. Give a later --from.")
        return cls(start_s, stop_s, zone, stop_s == scored.stop_s)

    def at(self, epoch_s: float) -> datetime:
        return datetime.fromtimestamp(epoch_s, ZoneInfo(self.timezone))

    def wanted(self, nes: Collection[str] | None = None) -> Wanted:
        return Wanted(self.start_s, None if self.reaches_now else self.stop_s, nes)

    def share(self, epoch_s: float) -> float:
        return min(max((epoch_s - self.start_s) / (self.stop_s - self.start_s), 0), 1)

    def ticks(self, most: int = 5) -> list[tuple[int, str]]:
        """On round local hours; a midnight shows its date."""
        hours = next((h for h in _TICK_HOURS if self.stop_s - self.start_s <= most * h * 3600), _TICK_HOURS[-1])
        tick, ticks = self.at(self.start_s).replace(hour=0, minute=0, second=0), {}
        while (epoch_s := int(tick.timestamp())) <= self.stop_s:
            if epoch_s >= self.start_s:
                ticks[epoch_s] = f"{tick:%H:%M}" if tick.hour else f"{tick.day} {tick:%b}"
            tick += timedelta(hours=hours)
        return list(ticks.items())


def judged_rows(work: Work) -> Snapshot:
    """The scores or, where harm has raised alarms before there are any, the counters."""
    scores = work.table(SCORES).snapshot
    return work.table(COUNTERS).snapshot if not scores.files and work.table(ALARMS).exists else scores


def day_bounds_s(day: date, timezone: str) -> tuple[int, int]:
    midnight = datetime.combine(min(day, date(9000, 1, 1)), time(), ZoneInfo(timezone))
    return int(midnight.timestamp()), int((midnight + timedelta(days=1)).timestamp())

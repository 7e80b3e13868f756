"""Joins one NE's harmed bins into episodes, and says how severe they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from ml.alarms import policy
from ml.alarms.episodes import quiet_bins
from ml.alarms.policy import Severity, SignName
from ml.series.grid import Grid

_OUT = ("down", "idle")


@dataclass
class Episode:
    sign: SignName
    """The one that it began with."""
    first_bin: int
    last_bin: int
    rows: list[int]


def harm_episodes(
    bins: Sequence[int], signs: Sequence[SignName], grid: Grid, stopped: Sequence[range]
) -> list[Episode]:
    """A young episode takes in kindred signs. Later, another sign is another fault, with its own name and severity.

    `stopped` are the bins in which the feed delivered nothing. They do not count as quiet.
    """
    episodes: list[Episode] = []
    running: list[Episode] = []
    for row, (bin_number, sign) in enumerate(zip(bins, signs, strict=True)):
        running = [episode for episode in running if bin_number <= settled_bin(episode, grid, stopped)]
        young_after = bin_number - policy.LASTING_AFTER_DAYS * grid.per_day
        same = [episode for episode in running if episode.sign == sign]
        young = [e for e in running if e.first_bin >= young_after and (e.sign in _OUT) == (sign in _OUT)]
        if joined := next(iter(same or young), None):
            joined.last_bin = bin_number
            joined.rows.append(row)
        else:
            running.append(Episode(sign, bin_number, bin_number, [row]))
            episodes.append(running[-1])
    return episodes


def settled_bin(episode: Episode, grid: Grid, stopped: Sequence[range]) -> int:
    """It is over once this bin is known. A long fault is waited for through a night, when it shows least."""
    settled = episode.last_bin + quiet_bins(grid)
    if episode.sign != "down" and len(episode.rows) >= policy.EBBING_AFTER_DAYS * grid.per_day:
        settled = max(settled, episode.last_bin + policy.EBB_S // grid.period_s)
    for stop in stopped:
        if episode.last_bin < stop.start <= settled:
            settled += len(stop)
    return settled


def harm_severity(harm: float, is_outage: bool, largest_share: float) -> Severity:
    """`harm` is in hours of a typical NE's service."""
    severity = next(severity for least, severity in policy.SEVERITY_BY_HARM if harm >= least)
    if severity == "critical":
        return severity if is_outage or largest_share >= policy.MOST_OF_THE_SERVICE else "major"
    return "major" if is_outage else severity

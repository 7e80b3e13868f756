"""What is stale."""

from dataclasses import dataclass

from ml.series.grid import Grid
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import Span


@dataclass(frozen=True)
class Stretch:
    """Stale spans that follow each other without a gap. Tasks compute it in one piece and write a file a span."""

    grid: Grid
    spans: tuple[Span, ...]
    target: Snapshot

    @property
    def days(self) -> range:
        return range(self.spans[0].day, self.spans[-1].day + 1)

    @property
    def bins(self) -> range:
        return self.bins_of(Span(self.spans[0].start_s, self.spans[-1].stop_s, 0))

    def bins_of(self, span: Span) -> range:
        return range(int(self.grid.bin_at(span.start_s)), int(self.grid.bin_at(span.stop_s)))

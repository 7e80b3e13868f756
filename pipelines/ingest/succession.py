"""What became of the sources that readings are stored under, but that the configuration no longer names."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ml.series.grid import Ints


@dataclass(frozen=True)
class Succession:
    """A source whose NEs now come from others was moved, renamed or split. Any other was removed."""

    due_from: dict[tuple[str, str], int]
    """By NE and source, its first bin. An NE that was silent when its source moved is due from the new one too."""
    heirs: dict[str, str]
    """By former source, the one that took over most of its NEs."""
    ended: dict[str, int]
    """By former source, the bin from which nothing more is expected of it."""

    @classmethod
    def of(
        cls, first_bins: Mapping[tuple[str, str], int], delivered: Mapping[str, Ints], configured: Collection[str]
    ) -> "Succession":
        nes_of = defaultdict(set)
        for ne, source in first_bins:
            nes_of[source].add(ne)
        awaited = [source for source in configured if source not in delivered]
        due_from, heirs, ended = dict(first_bins), {}, {}
        for former in sorted(delivered.keys() - set(configured)):
            nes, end = nes_of[former], int(delivered[former][-1]) + 1
            shared = {source: len(nes & nes_of[source]) for source in configured if source in delivered}
            takers = [s for s, count in shared.items() if 2 * count >= min(len(nes), len(nes_of[s]))]
            takers.sort(key=lambda source: -shared[source])
            if takers:
                heirs[former], ended[former] = takers[0], end
                for ne in nes:
                    heir = next((source for source in takers if ne in nes_of[source]), takers[0])
                    due_from[ne, heir] = min(end, due_from.get((ne, heir), end))
            elif awaited:
                # It may have moved to where nothing has arrived yet, so its NEs stay due.
                heirs[former] = awaited[0]
            else:
                ended[former] = end
        return cls(due_from, heirs, ended)

    def name(self, source: str) -> str:
        """As the configuration has it now."""
        return self.heirs.get(source, source)

    def sources_by_ne(self) -> dict[str, tuple[str, ...]]:
        sources = defaultdict(list)
        for ne, source in sorted(self.due_from):
            sources[ne].append(source)
        return {ne: tuple(own) for ne, own in sources.items()}

    def dropped(self) -> dict[str, int]:
        """The NEs whose every source was removed, with the bin from which they are no longer due."""
        return {
            ne: max(self.ended[source] for source in sources)
            for ne, sources in self.sources_by_ne().items()
            if all(source in self.ended for source in sources)
        }

"""What a counter's name says of it, in the words that 3GPP and the vendors share."""

import re
from dataclasses import dataclass
from typing import Literal

Bad = Literal["low", "high"]

SUCCESS = r"succ?|success|successes|successful|comp|complete|completed|completions?|ok"
ATTEMPT = r"atts?|attempts?|attempted"
REQUEST = r"reqs?|requests?"
FAILURE = r"fails?|failed|failures?|rej|rejects?|rejected|rejections?|errors?|err|timeouts?|blocked"
DROP = r"drops?|dropped|abnorm(al)?( rel| releases?)?|abn (rel|releases?)|rel abn(ormal)?"
FILLER = r"pm|l|vs|nbr|num|number|of|times|count|total|sum"
SETUP = rf"{REQUEST}|est|estab|establishments?|setups?|stp"

_HANDOVER_RATE = r"[a-z]?ho?sr"
RATIO = (
    rf"ratio|rate|pct|percent|percentage|%|sr|cssr|{_HANDOVER_RATE}|dr|dcr|cdr|bler|availability"
    r"|util|utili[sz]ation|usage"
)
UNAVAILABLE = r"unavail|unavailable|unavailability|un avail|downtime|down time|outage|out of service"
_AVAILABLE = r"avail|availability|uptime|available (time|dur|duration|rate|ratio)|in service time"
THROUGHPUT = r"throughput|thp|thr|thrp|tput|thput|[kmg]?bps|[kmg]?bit s"
VOLUME = r"vol|volume|payload|traffic|bits|bytes|octets|erl|erlangs?|[kmg]b|[kmg]?bytes?"
INTERFERENCE = r"interference|interf|rssi|rtwp|noise"
_GOOD_SIGNAL = r"cqi|sinr|rsrp|rsrq|mcs"
_IMPAIRMENT = r"bler|loss|lost|delay|latency|jitter|discards?|discarded|congestion"
_LOAD = r"prbs?|cce|cpu|load|util|utili[sz]ation|usage|users?|ues|subscribers?|conn (avg|mean|max)"
# The first that fits: a failed handover is mobility, and `Traffic.User.Avg` is load.
_FAMILIES = {
    "availability": rf"{UNAVAILABLE}|(?<!prb [du]l )(?<!prb )({_AVAILABLE})",
    "mobility": rf"(h|s|if)?ho|{_HANDOVER_RATE}|hand ?overs?|srvcc|mobility|csfb|fallback|(ps ?cell|sg ?nb|sn) change",
    "retainability": rf"{DROP}|dr|dcr|cdr|retainability",
    "interference": INTERFERENCE,
    "quality": rf"{_GOOD_SIGNAL}|{_IMPAIRMENT}",
    "accessibility": rf"{SUCCESS}|{FAILURE}|sr|cssr|accessibility",
    "attempts": rf"{ATTEMPT}|{REQUEST}",
    "throughput": rf"(?!.* (vol|volume|bits|time) )({THROUGHPUT})",
    "load": _LOAD,
    "traffic": VOLUME,
}
FAMILIES = tuple(_FAMILIES)
_KINDS = {
    "max": r"max|maximum|peak",
    "min": r"(?<!\d )(?<!time )(?<!dur )(?<!duration )min|minimum",
    "mean": rf"avg|ave|average|mean|dbm?|{RATIO}|{INTERFERENCE}",
}


@dataclass(frozen=True)
class Meaning:
    words: str
    """Lower case, with a space before and after each."""

    @classmethod
    def of(cls, name: str) -> "Meaning":
        """`pmRrcConnEstabAtt` and `RRC.ConnEstab_Att` end in the same words."""
        words = re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|%", name)
        spelled = f" {' '.join(words).lower()} "
        # Operators name their own KPIs, and often misspell this one.
        return cls(re.sub(r"ava[a-z]{1,4}b[a-z]{1,3}ty ", "availability ", spelled))

    def says(self, words: str) -> bool:
        return bool(re.search(f" (?:{words}) ", self.words))

    def without(self, words: str) -> str:
        return " ".join(re.sub(f" (?:{words})(?= )", "", self.words).split())

    @property
    def family(self) -> str | None:
        return next((family for family, words in _FAMILIES.items() if self.says(words)), None)

    @property
    def is_ratio(self) -> bool:
        return self.says(RATIO)

    @property
    def kind(self) -> str | None:
        """How it adds up, if not as a sum."""
        named = next((kind for kind, words in _KINDS.items() if self.says(words)), None)
        return named or ("mean" if self.family == "throughput" else None)

    @property
    def detail(self) -> int:
        """Breakdowns by cause, class or bin have longer names than their totals, and numbers in them."""
        return len(self.words.split()) + 3 * len(re.findall(r"(?<! [sx]) \d", self.words))

    @property
    def is_numbered(self) -> bool:
        """Whether it ends in the number of a histogram's bin or a resource."""
        return bool(re.search(r"(?<! qci)(?<! qi)(?<! [sx]) \d+ $", self.words))

    def bad(self, is_share: bool) -> Bad | None:
        """More successes are only more traffic, unless they are a share. Words that disagree give no direction."""
        high = self.says(rf"{FAILURE}|{DROP}|dr|dcr|cdr|{UNAVAILABLE}|{INTERFERENCE}|{_IMPAIRMENT}")
        low = (
            self.says(r"sr|cssr|hosr|accessibility|sinr")
            or (self.says(SUCCESS) and (is_share or self.is_ratio))
            or (self.family == "availability" and not self.says(UNAVAILABLE))
            or self.family == "throughput"
            or (self.says(_GOOD_SIGNAL) and self.kind == "mean")
        )
        # A histogram's bin, and the total that a loss is counted against, rise in good times too.
        doubtful = self.says(r"non|not|without|excl|distr|distribution|bin|samp|samples|loss tot") or self.is_numbered
        return None if high == low or doubtful else "high" if high else "low"

"""The numbers that decide an alarm, each with its reason. It imports nothing heavy: the command line reads it.

*Excess* is a score in multiples of its threshold.
"""

from typing import Literal, get_args

_HOUR_S = 3600

# What a KPI can mean, and what an alarm can be put down to

Role = Literal[
    "availability", "accessibility", "retainability", "mobility", "integrity", "traffic", "utilisation", "radio"
]
Cause = Literal[
    "site_down",
    "area_down",
    "cell_down",
    "sleeping_cell",
    "access_failures",
    "drops",
    "handover_failures",
    "congestion",
    "interference",
    "transport",
    "traffic_shift",
    "unknown",
]
SignName = Literal["down", "idle", "access", "drops", "handovers", "slow"]

# Scores that no model gives

# Above any score of an NE that reports, short of errors in the billions.
SILENT_SCORE = 1000.0
# The least for a bin in which users were hurt: above any threshold that a budget sets in practice.
HARM_SCORE = 100.0
# Of silence that is a habit, and the most that a new NE gets: neither is a reason to alarm.
ORDINARY_SCORE = 1.0
# A stuck counter may sit right on its normal. These make it stand out, and be named first.
STUCK_SCORE = 10.0
STUCK_ERROR = 1e4
# It alarms however high the threshold has gone.
STUCK_EXCESS = 2

# The budget of false alarms

# A day: what one person can look into, and more only for a fleet that has more people.
LEAST_BUDGET = 5
BUDGET_PER_NE = 0.01
# The lowest threshold under the default budget. Below it, a small fleet would spend its budget on noise.
LEAST_LEVEL = 4.0
# That floor gives way to a larger budget, but only slowly: as this power of the ratio.
LEAST_LEVEL_POWER = 0.15
# Of the budget, for marginal peaks. The rest is room for false alarms that peak higher, or strike an NE twice in a day.
MARGINAL_SHARE = 0.6
# Of the median peak. Below the bulk of the peaks few are marginal, but all would alarm.
LEAST_SHARE_OF_MEDIAN = 0.75

# Drift

# A day's threshold follows the week before it, which has each weekday once.
DRIFT_DAYS = 7
# With fewer days, one odd day would set it.
FEWEST_DRIFT_DAYS = 3
# It stays within these multiples of the validation days', so a bad week cannot make it deaf, nor a calm one jumpy.
LEAST_DRIFT = 0.5
MOST_DRIFT = 3.0
# Scores this many times as high as in validation mean that the model no longer fits.
DRIFTED_RATIO = 1.5
# One odd day is an event, not drift.
DRIFTED_DAYS = 2
# A KPI whose level moved by this factor in most NEs is named, as the likely reason.
SHIFTED_FACTOR = 1.25

# Episodes

# An active alarm lasts while its excess stays above this, so that a score near the threshold does not flap.
CLEAR_BELOW = 0.85
# So long a quiet spell ends an episode. A single good bin may be chance.
QUIET_S = 900
FEWEST_QUIET_BINS = 2
# A fault this long that ebbs away, as many do at night, is likely to be back. It is waited for through a night.
EBBING_AFTER_DAYS = 0.25
EBB_S = 8 * _HOUR_S
# A fault that has lasted this many days has begun to pass for the normal, and the scores no longer tell.
ABSORBED_DAYS = 3
# And after this many it is the normal.
NORMAL_AFTER_DAYS = 9

# Lasting faults, which only their KPI's recovery ends

# Half a day tells a fault that stays from a bad hour, and is over before the normal has learned any of it.
LASTING_AFTER_DAYS = 0.5
# A counter at this share of its normal has stopped: a dead NE still counts a little.
STOPPED_SHARE = 0.05
# A KPI this many spreads to its bad side, over that half day, is beyond noise.
LASTING_SPREADS = 3.0
# A single good bin of a quiet night is no recovery.
RECOVERY_S = 3 * _HOUR_S

# Severity

Severity = Literal["critical", "major", "minor", "warning"]
# X.733's, the worst first.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# An episode gets a point for each of four things. One alone is no reason to call anyone.
SEVERITY_BY_POINTS: tuple[Severity, ...] = ("warning", "warning", "minor", "major", "critical")
# It is beyond the marginal peaks, where false alarms crowd.
CLEAR_EXCESS = 2
# It is as large as an outage. An NE that is down counts as at least this.
LARGE_EXCESS = 8
# It has not passed by itself.
LONG_HOURS = 1
# It has touched this many hours of a typical NE's traffic, so a busy NE counts sooner.
TRAFFIC_HOURS = 2
# Many small faults under one cause are one larger fault: an incident of so many NEs is one step more severe.
WIDE_INCIDENT_NES = 10
# A fault of the feed that was over this soon is minor, and any other major.
BRIEF_FEED_FAULT_S = _HOUR_S

# Harm, in a domain whose KPIs have roles

# Two of each weekday, as for the normal.
USUAL_DAYS = 14
# Fewer days say too little of an hour. The domain's first days borrow from its first week; they are in sample anyway.
FEWEST_USUAL_DAYS = 3
BORROWED_DAYS = 7
# The edge of an NE's usual range leaves out this share of its days, so that one odd day does not make it deaf.
LOWEST_SHARE = 0.05
# No traffic is steadier than this share of itself, whatever a few days suggest.
LEAST_NOISE = 0.08
# Evidence is gathered from this far back across midnight, and bins closer than half an hour count as one witness.
GATHERED_S = 6 * _HOUR_S
INDEPENDENT_S = 1800
# Down for over a tenth of a bin is an outage, and needs no statistics. Once it is on, any minute counts.
DOWN_SHARE = 0.1
STILL_DOWN_SHARE = 0.02
# From and until, local: cells are put to sleep only in these hours. One that is down each afternoon is broken.
NIGHT_HOURS = (21, 8)
# An NE that misses no more than this share of its bins always reports, and its silence is an outage.
REGULAR_SILENCE = 0.02
# Left with so little of its usual traffic, an NE is hardly used. Moved users and holidays take less away.
IDLE_SHARE = 0.2
STILL_IDLE_SHARE = 0.35
BELOW_LOWEST = 0.5
# Quiet cells are lumpy, so a fall must be this many of the NE's own spreads, in one bin or gathered over several.
IDLE_SPREADS = 6.0
# No traffic at all for this long is no chance.
EMPTY_S = 2 * _HOUR_S
# Users notice half their usual speed. It follows who happens to be in the cell, so it takes more to be sure.
SLOW_SHARE = 0.5
STILL_SLOW_SHARE = 0.6
SLOW_SPREADS = 7.0
# In a typical NE's traffic. Below it, idle and slow bins count for less, since one user makes or breaks them.
SMALL_NE = 0.25
# The least rise of a failure rate that users notice, and the fewest failures that are worth a ticket.
# A failed handover seldom costs the call, and one that does shows under drops.
LEAST_FAILURES: dict[SignName, tuple[float, int]] = {
    "access": (0.04, 40),
    "drops": (0.015, 20),
    "handovers": (0.2, 200),
}
# A ratio whose attempts are only estimated must be bad for this long.
ESTIMATED_HOURS = 2
# A failure rate must be this many times the highest that is common for the NE.
ABOVE_HIGHEST = 2.0
# Utilisation explains harm when it is full, or high and this many times the usual.
FULL_LOAD, HIGH_LOAD, CROWDED = 0.85, 0.6, 1.3
CROWDED_SPREADS = 2.0
# Noise, BLER or CQI explain harm from this many spreads on their bad side.
RADIO_SPREADS = 4.0
# What so many of a site's cells share is the site's fault. Some sites have cells on another power supply.
SITE_SHARE = 0.6
# A parent of more cells than this is no site, and its cells are no siblings.
LARGEST_SITE = 64
# Traffic varies by itself. Siblings have taken some over only when they carry this share more than usual, and an NE
# that is neither down nor idle has lost some only when it carries this share less.
LEAST_TAKEN_OVER = 0.12
LEAST_MISSING = 0.2
# What a lost share counts for. A dropped call annoys more than a failed set-up, which the phone tries again by itself.
WEIGHTS: dict[SignName, float] = {"down": 1.0, "idle": 1.0, "access": 1.0, "drops": 3.0, "handovers": 0.1, "slow": 0.3}
# In a typical NE's traffic. A cell that is down leaves a hole, however little it would have carried.
LEAST_DOWN_SIZE = 0.5
# When the whole site is down, its users have no other cell to turn to.
SITE_DOWN_WEIGHT = 2.0
# In hours of a typical NE's service. An outage is at least major, and a site's is critical. Nothing else is critical
# unless it takes away most of the service.
MOST_OF_THE_SERVICE = 0.5
SEVERITY_BY_HARM: tuple[tuple[float, Severity], ...] = ((8, "critical"), (1, "major"), (0.1, "minor"), (0, "warning"))
# A surprise whose harm nobody can measure must not stand above the outages. Odd silence may be one.
WORST_WITHOUT_HARM: Severity = "minor"
WORST_FOR_ODD_SILENCE: Severity = "major"
# An accepted or dismissed fault alarms again when it is this many times as bad.
WORSE = 1.5
# A fault that is back by the next day's same hour is the same fault.
RETURN_S = 26 * _HOUR_S
# An NE that is out again within hours has relapsed, even if it shows otherwise.
RELAPSE_S = 6 * _HOUR_S
# After an outage, everyone connects at once. Trouble that is over this soon belongs to it.
AFTERMATH_S = 2 * _HOUR_S

# Incidents

# NEs notice one cause a little apart. Alarms that start within this time, or within a bin, start together.
TOGETHER_S = 900
# Two NEs of one site are rarely chance. Under a wider parent it takes three.
FEWEST_SIBLINGS = 2
FEWEST_TOGETHER = 3
# What share of its NEs must alarm together before a wide parent, or the fleet, is taken for the cause.
PARENT_SHARE = 0.05
FLEET_SHARE = 0.25
# When one child has this share of a parent's alarms, the child is the cause and the others are chance.
CHILD_SHARE = 0.8

# Verdicts

# After this long the network, or the model, is another.
REMEMBERED_DAYS = 28
# The same nuisance comes back a little higher or lower.
REPEAT_MARGIN = 1.25
# The most excess that a dismissal mutes on its own NE, and on all. No verdict hides a large fault.
MOST_FOR_A_REPEAT = 4.0
MOST_FOR_ALL = 1.25
# How many false alarms it is worth to keep one real one, and how many fewer are more than chance.
WORTH_OF_A_REAL_ALARM = 3
LEAST_GAIN = 3

# Warnings and notes

# Of LEAST_LEVEL. A forecast has no noise, so a smaller error in it is telling.
FORECAST_SHARE = 0.5
# A warning is news only for an NE that has been neither warned of nor abnormal for a day.
WARNING_QUIET_S = 24 * _HOUR_S
# Fewer NEs give no usual level to compare one with.
FEWEST_PEERS = 8
# In spreads among the peers. Healthy NEs differ widely, so only a gross outlier is chronic.
CHRONIC_SPREADS = 8.0

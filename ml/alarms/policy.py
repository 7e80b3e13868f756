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

# Scores that no model gives

# Above any score of an NE that reports, short of errors in the billions.
SILENT_SCORE = 1000.0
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

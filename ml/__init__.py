"""Arrays in, arrays out: features, detectors, training, calibration, episodes and metrics.

Counters travel as `(ne, bin, kpi)` arrays on a `Grid`, with NaN for "no value".
"""

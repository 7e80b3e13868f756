"""A domain's detectors, stored and scoring as one."""

"""From samples of days to a trained and calibrated model."""

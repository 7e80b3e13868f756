"""From the training sample (`windows`) to a stored model version (`train`, `versions`) and its `thresholds`."""

"""The detectors, and what they share.

`protocol` says what a detector is given and must give. `ml.training` trains any of them, and `ml.model` holds them
with their scalers. Thresholds, episodes and incidents are later stages that know no detector by name.
"""

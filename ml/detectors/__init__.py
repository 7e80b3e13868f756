"""The detectors, a folder for each, and what they share.

A folder declares a `spec.DetectorSpec`, which `registry` collects, and holds networks that follow `protocol`.
`ml.training` trains any of them, and `ml.model` holds them with their scalers. No later stage knows one by name.
"""

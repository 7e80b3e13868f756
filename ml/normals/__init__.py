"""What an NE's own recent days say of one day, with no trained model.

`seasonal` fits each KPI's daily profile and spread, `habits` reads the deviations from that profile, and `fit` joins
the two into a `Normal`. `holidays` compares the whole fleet with its own profiles.
"""

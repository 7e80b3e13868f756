"""Tells a broken feed from a broken network, so that it gives one incident and reaches no model."""

"""Stored model versions, and which one serves a day."""

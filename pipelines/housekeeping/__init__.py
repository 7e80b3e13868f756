"""Keeps the lake's size in step with its rows, beside readers and writers."""

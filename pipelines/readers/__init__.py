"""Turns a file into chunks of readings, by what its source declares."""

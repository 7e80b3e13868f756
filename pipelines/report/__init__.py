"""The morning report: one HTML page without scripts or outside files. Making it only reads the lake."""

"""Turns a file into chunks of readings, by what its source declares.

`export` is the way in: `unpack` opens archives, and `registry` gives each file to its reader, `tabular` or `xml`.
`lists` reads inventories and labels. `table`, `stamps` and `zones` serve it and `tabular` alike.
"""

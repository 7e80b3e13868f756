"""Reads performance XML: 3GPP TS 32.435 and 28.532, and Nokia's OMeS.

`parsing` streams a file through libxml2, `dialects` turns its elements into `rows`, whose results are still text,
`numbers` converts many rows at once, and `chunks` lays them out for one object class.
"""

from pipelines.readers.xml.chunks import read_xml

__all__ = ["read_xml"]

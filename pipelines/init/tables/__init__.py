"""Works out how some tables are laid out, from their content. Names only break ties.

`sample` finds the header and reads rows, `times` the stamps and the period, `identity` what names an NE, `roles` what
the other columns are, `decimals` the decimal mark, and `layouts` puts those together.
"""

from pipelines.init.tables.layouts import survey_tables

__all__ = ["survey_tables"]

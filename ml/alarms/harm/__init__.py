"""Who was hurt, how badly and why, from the KPIs' roles. It needs no model.

`usual` says what an NE's recent days lead one to expect, `signs` looks for each kind of harm against that, `causes`
says what the signs point to, and `days` goes through the days in order. `episodes` joins the harmed bins.
"""

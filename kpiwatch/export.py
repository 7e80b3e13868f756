"""Prints a listing for other programs."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pipelines.config.text import inert


def print_rows(form: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """`form` is `csv` or `json`."""
    if form == "json":
        json.dump(list(rows), sys.stdout, indent=1, default=datetime.isoformat)
        print()
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return inert(" ".join(map(str, value)))
    if isinstance(value, datetime):
        return value.isoformat()
    return inert(value) if isinstance(value, str) else value

from argparse import Namespace
from pathlib import Path

from kpiwatch.selection import chosen_domains
from pipelines.config.errors import ConfigError
from pipelines.report.pages import element_page, fleet_page


def main(options: Namespace) -> int:
    works, days, out = chosen_domains(options), (options.first, options.last), Path(options.out)
    page = fleet_page(works, *days) if options.ne is None else element_page(works, options.ne, *days)
    try:
        out.write_text(page, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error.strerror}. Name another file with --out.") from None
    print(out.absolute())
    return 0

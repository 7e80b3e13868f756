import shlex
from argparse import Namespace

from pipelines.config.errors import ConfigError
from pipelines.config.layout import known_encoding
from pipelines.config.load import config_path
from pipelines.config.text import aligned, printable
from pipelines.config.values import known_zone
from pipelines.init.config_file import ConfigFile
from pipelines.init.files import gather, shown
from pipelines.init.findings import Hints
from pipelines.init.proposal import propose
from pipelines.init.sources import find_exports

_MOST_LISTED = 3


def main(options: Namespace) -> int:
    for flag, check in ("timezone", known_zone), ("encoding", known_encoding):
        try:
            if value := getattr(options, flag):
                check(value)
        except ValueError as error:
            raise ConfigError(f"--{flag}: {error}") from None
    hints = Hints(
        time=options.time,
        ne=tuple(options.ne),
        timezone=options.timezone,
        date_order=options.date_order,
        object=options.object,
        decimal=options.decimal,
        encoding=options.encoding,
    )
    config = ConfigFile(config_path(options.config), options.domain, options.lake)
    exports, left_out = find_exports(gather(options.files, config.path, config.lake), hints, config.path, config.lake)
    proposal = propose(exports, options.timezone)
    config.add(proposal.settings)

    lines = [*proposal.lines, *(f"Left out {why}" for why in left_out[:_MOST_LISTED])]
    if len(left_out) > _MOST_LISTED:
        lines.append(f"Left out {len(left_out) - _MOST_LISTED:,} more files.")
    file = shown(str(config.path))
    print(*map(printable, [*lines, "", f"Added the domain {options.domain} to {file}. Next:"]), sep="\n")
    flag = f" --config {shlex.quote(file)}" if options.config else ""
    steps = {"run --through counters": "read the files", "run": "train, and raise alarms", "alarms": "list them"}
    print(aligned([[f"  kpiwatch {command}{flag}", f"# {what}"] for command, what in steps.items()]))
    return 0

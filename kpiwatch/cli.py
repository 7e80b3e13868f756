"""Parses the command line. A command's module is imported only when it runs, so that `--help` is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from datetime import date
from functools import partial

from ml.alarms.policy import SEVERITIES
from pipelines.config.errors import KpiwatchError
from pipelines.config.text import printable

_TIME_HELP = "local time, such as '2026-09-01 02:00'"
_VERDICTS = {
    "confirm": ("ID", "these alarms, or incidents, were real faults"),
    "dismiss": ("ID", "they were false"),
    "acknowledge": ("ID", "someone is looking into them"),
    "accept": ("ID", "the NE is right as it is now: clear the alarm, and learn the new normal"),
    "missed": ("NE", "there was an outage that gave no alarm"),
    "maintenance": ("NE", "planned work on these NEs, or parents: no alarms, and no learning"),
    "retire": ("NE", "they are out of service; by default from the newest reading on"),
    "undo": ("NUMBER", "take verdicts back"),
    "list": (None, "show the verdicts given"),
}
_FILE_ACTIONS = {
    "list": "what was read or refused, and why; the default",
    "retract": "take these files' readings out of use; they stay stored",
    "restore": "bring retracted readings back into use",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return importlib.import_module(f"kpiwatch.commands.{options.command}").main(options)
    except KpiwatchError as error:
        print(*map(printable, str(error).splitlines()), sep="\n", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("Interrupted. Run again to carry on.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, `head` say, has seen enough. Python would complain once more as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day. Write it as 2026-09-01") from None


def _add_common(parser: argparse.ArgumentParser, default: str | None) -> None:
    parser.add_argument(
        "--config", metavar="FILE", default=default, help="default: $KPIWATCH_CONFIG or ./kpiwatch.yaml"
    )
    parser.add_argument(
        "--lake", metavar="URI", default=default, help="a folder or s3://…, instead of the configured one"
    )


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    """They may stand before the action or after it, so the action's parser sets no defaults."""
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add("--domain", metavar="D", help="default: all")
    add("--format", choices=("table", "csv", "json"), help="of the list; CSV and JSON hold all")
    add("--other-clock", action="store_true", help="the files read with another `timezone` or `stamps` than is set now")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kpiwatch", description="Turns counter files into a ranked list of alarms.")
    _add_common(parser, None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=does, description=does)
        _add_common(added, argparse.SUPPRESS)
        return added

    demo = command("demo", "simulate a small network's files and run everything on them")
    demo.add_argument("folder", metavar="DIR", nargs="?", default="kpiwatch-demo", help="default: %(default)s")

    init = command("init", "look at exports, say what they hold, and add a domain to kpiwatch.yaml")
    init.add_argument("files", metavar="FILE", nargs="+", help="files, folders or patterns, on disk or S3")
    init.add_argument("--domain", metavar="D", default="main", help="default: %(default)s")
    init.add_argument("--time", metavar="COL", help="the time column")
    init.add_argument("--ne", metavar="COL", action="append", default=[], help="a column that names the NE; repeatable")
    init.add_argument("--timezone", metavar="TZ", help="of stamps without an offset, such as Europe/Oslo; default: UTC")
    init.add_argument(
        "--date-order", metavar="O", type=str.lower, choices=("dmy", "mdy", "ymd"), help="dmy, mdy or ymd"
    )
    init.add_argument("--decimal", choices=(".", ","), metavar="MARK", help=". or , where the numbers leave it open")
    init.add_argument("--encoding", metavar="NAME", help="a code page other than Windows-1252, such as cp1251")
    init.add_argument("--object", metavar="CLASS", help="the object class to take from XML")

    run = command("run", "bring the lake up to date, training if there is no model")
    run.add_argument("--domain", metavar="D", help="default: all")
    run.add_argument("--from", dest="first", metavar="DAY", type=_day, help="the first UTC day; default: the oldest")
    run.add_argument("--to", dest="last", metavar="DAY", type=_day, help="the last UTC day; default: the newest")
    run.add_argument("--through", metavar="TABLE", help="stop after this table, such as counters")

    ui = command("ui", "start Dagster's UI and daemon, on loopback")
    ui.add_argument("--port", type=int, default=3000, help="default: %(default)s")

    alarms = command("alarms", "list alarms, the most harmful first")
    alarms.add_argument("--domain", metavar="D", help="default: all")
    alarms.add_argument("--format", choices=("table", "csv", "json"), default="table", help="CSV and JSON hold all")
    alarms.add_argument("--incidents", action="store_true", help="list incidents, those of the feed too")
    alarms.add_argument("--from", dest="first", metavar="TIME", help=f"still going on then: a day, or {_TIME_HELP}")
    alarms.add_argument("--to", dest="last", metavar="TIME", help="begun by then; a day counts whole")
    alarms.add_argument("--ne", action="append", default=[], help="repeatable")
    alarms.add_argument("--parent", action="append", default=[], help="the NEs under a site, say; repeatable")
    alarms.add_argument("--severity", choices=SEVERITIES, default=SEVERITIES[-1], help="this or worse")
    alarms.add_argument(
        "--state", choices=("active", "cleared", "withdrawn"), action="append", help="default: all but withdrawn"
    )

    worst = command("worst", "list the NEs that do the most harm, alarmed or not")
    worst.add_argument("--domain", metavar="D", help="default: all")
    worst.add_argument("--by", metavar="KPI", help="rank by its failures, or else its mean; default: by all harm")
    worst.add_argument("--days", metavar="N", type=int, default=7, help="up to the newest reading; default: 7")
    worst.add_argument("--format", choices=("table", "csv", "json"), default="table", help="CSV and JSON hold all")

    files = command("files", "list the files that were read or refused; take a file's readings out of use, and back")
    _add_file_options(files)
    actions = files.add_subparsers(dest="action", metavar="ACTION")
    files.set_defaults(action="list", names=[], domain=None, format="table", other_clock=False)
    for name, does in _FILE_ACTIONS.items():
        action = actions.add_parser(name, help=does, description=does)
        _add_common(action, argparse.SUPPRESS)
        _add_file_options(action)
        action.add_argument("names", metavar="FILE", nargs="*", help="a path, name, folder or pattern, or a listed id")

    report = command("report", "write one HTML page: what broke, where, and whether to believe it")
    report.add_argument("--domain", metavar="D", help="default: all")
    report.add_argument("--from", dest="first", metavar="DAY", type=_day, help="local; default: the last 24 hours")
    report.add_argument("--to", dest="last", metavar="DAY", type=_day, help="the last local day; default: the newest")
    report.add_argument("--ne", help="one element's history instead, of a week by default")
    report.add_argument("--out", metavar="FILE", default="report.html", help="default: %(default)s")

    label = command("label", "give a verdict on an alarm or an NE; the next run applies it")
    verdicts = label.add_subparsers(dest="kind", required=True, metavar="VERDICT")
    for kind, (subject, does) in _VERDICTS.items():
        verdict = verdicts.add_parser(kind, help=does, description=does)
        _add_common(verdict, argparse.SUPPRESS)
        verdict.add_argument("--domain", metavar="D", help="needed if the name is in several")
        verdict.add_argument("--note", metavar="TEXT", help="kept with the verdict")
        if subject:
            verdict.add_argument("subjects", metavar=subject, nargs="+")
        if subject == "NE":
            retire = kind == "retire"
            verdict.add_argument("--from", dest="first", metavar="TIME", required=not retire, help=_TIME_HELP)
            if not retire:
                verdict.add_argument("--to", dest="last", metavar="TIME", required=True, help="the end, exclusive")

    models = command("models", "list model versions, pin one against retraining, or roll back to an earlier one")
    models.add_argument("action", choices=("list", "pin", "unpin", "rollback"), nargs="?", default="list")
    models.add_argument(
        "version", metavar="VERSION", type=int, nargs="?", help="default: the current one; for rollback, the one before"
    )
    models.add_argument("--domain", metavar="D", help="needed for a change, if there are several")
    models.add_argument(
        "--from",
        dest="first",
        metavar="DAY",
        type=_day,
        help="score again from this UTC day; default: the next unscored",
    )

    evaluate = command("evaluate", "judge scores and alarms against labelled faults")
    evaluate.add_argument("labels", metavar="LABELS", nargs="?", help="ne, start, end; default: `labels`, and verdicts")
    evaluate.add_argument("--domain", metavar="D", help="needed if there are several")
    evaluate.add_argument("--format", choices=("table", "json"), default="table")
    return parser

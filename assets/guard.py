"""What happens around every step: a failure is explained and announced, and a hung step is ended."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from assets.history import announce_run
from pipelines.config.errors import KpiwatchError, NotYetError
from pipelines.config.values import spell_duration
from pipelines.lake import storage
from pipelines.lake.format import require_known_format
from pipelines.runtime.work import Work, state_folder


@contextmanager
def guarded(context: dg.AssetExecutionContext, work: Work, step: str) -> Iterator[None]:
    timer = threading.Timer(work.config.step_timeout_s, _end_hung_run, (context, work, step))
    timer.daemon = True
    timer.start()
    try:
        with storage.explained(work.config.lake, state_folder(work.config)):
            require_known_format(work.config.lake)
            yield
    except NotYetError:
        raise
    except Exception as error:
        # Only our own messages are known to hold no secret.
        cause = str(error) if isinstance(error, KpiwatchError) else f"An unexpected {type(error).__name__}."
        _announce(context, work, step, cause)
        raise
    finally:
        timer.cancel()


def _announce(context: dg.AssetExecutionContext, work: Work, step: str, cause: str) -> None:
    # Dagster's storage may be what has failed.
    with suppress(Exception):
        announce_run(context.instance, context.run.run_id, work.later(), step, cause)


def _end_hung_run(context: dg.AssetExecutionContext, work: Work, step: str) -> None:
    """A signal would not reach a step that hangs inside a library, and only an ended process frees its locks."""
    message = (
        f"{work.name}: the step {step} has run for {spell_duration(work.config.step_timeout_s)}, and was ended. "
        "What it had committed is kept. Run again or, if it needs longer, raise `step_timeout`."
    )

    def tell() -> None:
        print(message, file=sys.stderr, flush=True)
        _announce(context, work, step, message)
        context.instance.report_run_failed(context.run, message)

    # Whatever hung the step may hang the telling too.
    telling = threading.Thread(target=tell, daemon=True)
    telling.start()
    telling.join(60)
    os._exit(1)

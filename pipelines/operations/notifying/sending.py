"""The only place that talks to receivers. Their URLs hold secrets, so no message repeats one, or a library's words."""

import http.client
import urllib.request

from pipelines.config.operations import revealed
from pipelines.lake.records import Notification
from pipelines.runtime.work import Work

_TYPES = {"raised": "warning", "escalated": "failure", "cleared": "success", "withdrawn": "info", "failed": "failure"}


def send(work: Work, event: Notification) -> bool:
    """Whether its receiver took it."""
    import apprise

    receiver, sender = event.receiver, apprise.Apprise()
    if not sender.add(revealed(work.config.notify[receiver].url)):
        work.log.error(f"notify.{receiver}.url is no Apprise URL, or names an environment variable that is not set.")
        return False
    for service in sender:
        # Webhooks have headers, and programs behind them look for this one.
        if isinstance(headers := getattr(service, "headers", None), dict):
            headers["Idempotency-Key"] = event.event_id
    body = f"{event.body}\nEvent {event.event_id}"
    taken = bool(sender.notify(body, event.title, _TYPES[event.kind], body_format="text"))
    if not taken:
        work.log.warning(f"notify.{receiver} did not take {event.event_id}. Try its URL with `apprise -vv -b test`.")
    return taken


def beat(work: Work) -> None:
    if not work.config.heartbeat:
        return
    if not (url := revealed(work.config.heartbeat)).startswith(("http://", "https://")):
        work.log.error("`heartbeat` is no http(s) URL, or names an environment variable that is not set.")
        return
    try:
        urllib.request.urlopen(url, timeout=10).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        work.log.warning(f"The `heartbeat` URL did not answer well ({type(error).__name__}).")

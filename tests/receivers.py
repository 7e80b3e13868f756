"""A webhook and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.s3_server import closed_port


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.events, self.fetched, self.down = [], [], False
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/secret-token?throttle=0"

    def told(self, kind):
        return [event for event in self.events if f" {kind}: " in event["title"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.down:
            self.server.events.append(event | {"id": self.headers["Idempotency-Key"]})
        self.send_response(503 if self.server.down else 200)
        self.end_headers()

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    mailbox = Mailbox()
    with closed_port() as port:
        mailbox.url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=kpiwatch@example.org&to=noc@example.org"
    controller = Controller(mailbox, "127.0.0.1", port)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()

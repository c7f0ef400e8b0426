import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if server.status == 200:
                server.events.append(json.loads(body))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_dead_listener_holds_up_nothing_and_gets_every_event_later(lab, listener):
    lab.configure(
        f'[events]\nwebhook = "http://127.0.0.1:{listener.server_port}/"\ncommand = "cat >> events"'
    )
    listener.status = 503
    assert "events are waiting for the webhook" in lab.run("submit", lab.recipe("x")).stdout
    piped = [json.loads(line) for line in (lab.root / "events").read_text().splitlines()]
    assert [(event["event"], event["state"]) for event in piped] == [
        ("build.start", "running"),
        ("build.end", "succeeded"),
        ("run.end", "succeeded"),
    ]
    listener.status = 200
    lab.run("resume")
    assert listener.events == piped
    assert len((lab.root / "events").read_text().splitlines()) == 3


def test_no_secret_reaches_an_event(lab):
    lab.configure('[events]\ncommand = "cat >> events"')
    recipe = lab.recipe("x", run=['echo "a.c:1:1: error: bad login $SITE_TOKEN"; exit 1'])
    lab.run("submit", recipe, status=1, env={"SITE_TOKEN": "hunter2hunter2"})
    sent = (lab.root / "events").read_text()
    assert "bad login" in sent
    assert "hunter2" not in sent

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest

import sayso

BINARY = os.environ.get("SAYSO_BIN") or shutil.which("sayso")
CONFIG = """
lease: 3s
rules:
  - {tools: ["safe*"], action: allow}
  - {tools: [wipe], action: deny}
  - {tools: [safe_write], paths: ["/srv/prod/**"], action: deny}
  - {tools: [save, safe_save], paths: ["**/prod/**"], path_args: [into], action: deny}
  - {tools: [urgent], action: ask, timeout: 100ms}
  - {tools: [pay], when: "args.amount < 10", action: allow}
"""
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(url, token, body=None):
    try:
        with opener.open(urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"}), timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


class Server:
    """A real `sayso serve` in an empty home, and a reviewer."""

    def __init__(self, home):
        assert BINARY, "put sayso on PATH, or name it in SAYSO_BIN"
        self.db, self.config = home / "sayso.db", home / "sayso.yaml"
        self.config.write_text(CONFIG)
        self.env = {"HOME": str(home), "SAYSO_DB": str(self.db), "SAYSO_CONFIG": str(self.config)}
        self.reviewer, self.agent = (self.token(role) for role in ("--reviewer=dana", "--agent=billing"))
        self.url = "http://127.0.0.1:0"
        self.start()

    def token(self, role):
        return subprocess.check_output([BINARY, "token", "create", role], env=self.env, text=True).strip()

    def start(self):
        command = [BINARY, "serve", "--listen", self.url.removeprefix("http://")]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE)
        self.url = next(line["url"] for line in map(json.loads, self.process.stderr) if line["msg"] == "serving")

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def get(self, id, query=""):
        return json.loads(request(f"{self.url}/v1/calls/{id}{query}", self.reviewer)[1], parse_float=Decimal)

    def calls(self):
        return json.loads(request(f"{self.url}/v1/calls", self.reviewer)[1], parse_float=Decimal)["calls"]

    def post(self, id, route, body="{}"):
        return request(f"{self.url}/v1/calls/{id}/{route}", self.reviewer, body.encode())[0]

    def approve(self, id, args=None, status=200):
        edit = f',"args":{args}' if args else ""
        assert self.post(id, "decision", f'{{"approved":true,"digest":"{self.get(id)["digest"]}"{edit}}}') == status

    def deny(self, id):
        assert self.post(id, "decision", '{"approved":false,"comment":"too much"}') == 200

    def gate(self, on_pending=lambda id: None, url=None):
        return sayso.Gate(url or self.url, self.agent, on_pending=lambda call: on_pending(call.id))

    def editing(self, args):
        return self.gate(lambda id: self.approve(id, args))

    def script(self, source):
        """Start a program that uses the local database."""
        env = self.env | {"SAYSO_BIN": BINARY, "PYTHONPATH": str(Path(sayso.__file__).parent.parent)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", source], env=env, text=True, start_new_session=True, **pipes)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SAYSO_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def binary():
    return BINARY


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def proxy(server):
    """Return the URL of a proxy that passes each answer through a function. None drops the connection."""
    running = []

    def start(change):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                status, text = request(server.url + self.path, server.agent, body)
                if answer := change(self.path, status, text):
                    self.send_response(answer[0])
                    self.send_header("Content-Type", "application/" + ("problem+json" if answer[0] >= 400 else "json"))
                    self.send_header("Location", server.url + self.path)
                    self.end_headers()
                    with suppress(OSError):
                        self.wfile.write(answer[1])

            do_GET = do_POST

            def log_message(self, *_):
                pass

        running.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=running[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{running[-1].server_port}"

    yield start
    for each in running:
        each.shutdown()
        each.server_close()

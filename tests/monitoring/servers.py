"""Real servers on free loopback ports, each in a directory of its own."""

import json
import re
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self, TypeVar

PATIENCE = 180
T = TypeVar("T")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(what: str, attempt: Callable[[], T | None], patience: float = PATIENCE) -> T:
    """The first result that is true."""
    end = time.monotonic() + patience
    while not (result := attempt()):
        if time.monotonic() > end:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(0.25)
    return result


class Server:
    """A process that logs the address on which it listens. Leaving `with` stops it."""

    LISTENING = r'msg="Listening on" address=(127\.0\.0\.1:\d+)'
    READY = "/-/ready"

    def __init__(self, directory: Path, command: list[str]) -> None:
        self.directory, self.command = directory, command
        directory.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(self.command, cwd=self.directory, stderr=log)
        try:
            self.address = eventually(f"{self.command[0]} to listen", self._address)
            eventually(f"{self.command[0]} to be ready", self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def _address(self) -> str | None:
        log = (self.directory / "log").read_text()
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} exited:\n{log}")
        found = re.search(self.LISTENING, log)
        return found[1] if found else None

    def _is_ready(self) -> bool:
        try:
            self.request(self.READY)
        except RuntimeError:
            return False
        return True

    def request(self, path: str, body: bytes | None = None) -> str:
        """A GET, or with a body a POST."""
        try:
            with DIRECT.open(f"http://{self.address}{path}", body, PATIENCE) as response:
                return str(response.read().decode())
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{path}: {error.code} {error.read().decode()}") from None

    def reload(self) -> None:
        self.request("/-/reload", b"")


class Prometheus(Server):
    def __init__(self, directory: Path, config: dict[str, Any], *flags: str) -> None:
        listen = ["--web.listen-address=127.0.0.1:0", "--web.enable-lifecycle"]
        files = ["--config.file=config.json", "--storage.tsdb.path=data"]
        super().__init__(directory, ["prometheus", *listen, *files, *flags])
        self.configure(config)

    def configure(self, config: dict[str, Any]) -> None:
        (self.directory / "config.json").write_text(json.dumps(config))

    def api(self, name: str, **parameters: object) -> Any:
        query = urllib.parse.urlencode(parameters)
        return json.loads(self.request(f"/api/v1/{name}?{query}"))["data"]

    def labels(self, expr: str) -> list[dict[str, str]]:
        """Of each series that a query gives now."""
        return [series["metric"] for series in self.api("query", query=expr)["result"]]


class Alertmanager(Server):
    def __init__(self, directory: Path, config: dict[str, Any]) -> None:
        listen = ["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]
        files = ["--config.file=config.json", "--storage.path=data"]
        super().__init__(directory, ["alertmanager", *listen, *files])
        (directory / "config.json").write_text(json.dumps(config))


class Receiver:
    """A webhook that keeps every notification."""

    def __init__(self) -> None:
        self.notifications: list[dict[str, Any]] = []
        keep = self.notifications.append

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                keep(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()

    def to(self, receiver: str) -> list[dict[str, Any]]:
        return [it for it in self.notifications if it["receiver"] == receiver]

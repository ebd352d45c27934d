"""Running commands and servers, and waiting for them."""

import contextlib
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("RDMAPULSE_TEST_BINARY", str(ROOT / "target/debug/rdmapulse"))


def attempt(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in held]


def get(url, token=None, tls=None):
    """The status and the text, or 0 if nothing answers."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


class Server:
    """A process that ends with its `with` block."""

    def __init__(self, log, *command, env=None, stop_signal=signal.SIGKILL, patience=180):
        self.log, self.stop_signal, self.patience = log, stop_signal, patience
        with log.open("w") as file:
            words = [str(word) for word in command]
            self.process = subprocess.Popen(words, stdout=file, stderr=file, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def until(self, condition, pause=0.2):
        """Waits for the condition, and returns its value."""
        limit = time.monotonic() + self.patience
        while not (value := condition()):
            alive = self.process.poll() is None
            assert alive and time.monotonic() < limit, self.log.read_text()[-4000:]
            time.sleep(pause)
        return value


def certificate(folder, address="127.0.0.1"):
    """A self-signed certificate for the address, and its key."""
    cert, key = folder / "tls.crt", folder / "tls.key"
    names = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{address}"]
    names += ["-addext", "basicConstraints=critical,CA:FALSE"]
    run("openssl", "req", "-x509", "-nodes", *names, "-out", cert, "-keyout", key)
    return cert, key

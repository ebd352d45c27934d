"""The installed package against a real daemon. `scripts/test-python` runs these."""

import errno
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from importlib.metadata import version
from pathlib import Path

import pytest
import rdmapulse

ROOT = Path(__file__).parents[2]
BINARY = os.environ["RDMAPULSE_TEST_BINARY"]


@pytest.fixture(autouse=True)
def loop_dir(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("RDMAPULSE_LOOP_DIR", folder)
        yield Path(folder)


@pytest.fixture
def read_loop(tmp_path):
    """Starts a daemon. Gives a function that waits until it has counted some cycles."""
    config = tmp_path / "rdmapulse.toml"
    config.write_text(
        "http.listen = '127.0.0.1:0'\ncontrol.listen = '127.0.0.1:0'\n[[loops]]\nname = 'mirror'\n"
    )
    command = [BINARY, "run", "--config", config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        found = (re.search(r"http=(127\.0\.0\.1:\d+)", line) for line in daemon.stderr)
        url = f"http://{next(filter(None, found))[1]}"

        def read(cycles):
            for _ in range(100):
                with urllib.request.urlopen(f"{url}/api/v1/snapshot") as answer:
                    for loop in json.load(answer)["loops"]:
                        if sum(loop["cycles"].values()) >= cycles:
                            return loop
                time.sleep(0.1)
            raise TimeoutError(f"the daemon has not counted {cycles} cycles")

        yield read
        daemon.terminate()


def run_example(name, seconds):
    subprocess.run([sys.executable, ROOT / "examples" / name, "mirror", seconds], check=True)


def test_the_daemon_counts_each_cycle_as_it_was_recorded(read_loop):
    with rdmapulse.Loop("mirror", period_ns=100_000, deadline_ns=20_000) as loop:
        first = time.monotonic_ns()
        for number in range(1000):
            start = first + number * 100_000
            loop.record(start, {10: start + 30_000, 20: None}.get(number, start + 5000))
    seen = read_loop(1000)
    assert seen["cycles"] == {"met": 998, "missed": 2, "unjudged": 0}
    assert (seen["period_seconds"], seen["deadline_seconds"]) == (100e-6, 20e-6)
    assert seen["rtt_seconds"]["median"] == pytest.approx(5e-6, rel=0.01)


def test_the_example_reports_its_cycles(read_loop):
    run_example("loop.py", "0.3")
    assert read_loop(250)["period_seconds"] == 1e-3


@pytest.mark.gpu
def test_a_cupy_kernel_reports_its_cycles_and_names_its_gpu(read_loop, loop_dir):
    run_example("loop_cupy.py", "2")
    seen = read_loop(20_000)
    assert seen["cycles"]["met"] >= 19_900
    assert 0 < seen["rtt_seconds"]["median"] < 20e-6
    uuids = subprocess.check_output(["nvidia-smi", "--list-gpus"], text=True).replace("-", "")
    assert (loop_dir / "mirror.ring").read_bytes()[48:64].hex() in uuids


@pytest.mark.gpu
def test_a_gpu_that_is_not_there_is_named_and_a_closed_ring_has_no_address():
    with pytest.raises(OSError, match="GPU 99: invalid device"):
        rdmapulse.CudaLoop("mirror", device=99, period_ns=0)
    for _ in range(2):
        with rdmapulse.CudaLoop("mirror", device=0, period_ns=0) as loop:
            assert loop.device_ring != 0
    with pytest.raises(ValueError, match="closed"):
        _ = loop.device_ring


def test_a_name_is_taken_until_its_loop_is_closed():
    first = rdmapulse.Loop("mirror", period_ns=0)
    with pytest.raises(OSError, match="a running program has this name") as refusal:
        rdmapulse.Loop("mirror", period_ns=0)
    assert refusal.value.errno == errno.EBUSY
    first.close()
    first.close()
    with pytest.raises(ValueError, match="has been closed"):
        first.record(1, 2)
    rdmapulse.Loop("mirror", period_ns=0).close()


@pytest.mark.parametrize(
    ("name", "period_ns", "kind", "words"),
    [
        ("../mirror", 0, ValueError, "a name is 1 to 64"),
        ("mirror", 5, ValueError, "from 100 ns to an hour"),
        ("mirror", -1, ValueError, "out of range"),
        ("mirror", 0.001, TypeError, "no whole number of nanoseconds"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_no_file(name, period_ns, kind, words, loop_dir):
    with pytest.raises(kind, match=words):
        rdmapulse.Loop(name, period_ns=period_ns)
    assert list(loop_dir.iterdir()) == []


def test_seconds_are_not_taken_for_nanoseconds():
    with rdmapulse.Loop("mirror", period_ns=0) as loop, pytest.raises(TypeError, match="_ns"):
        loop.record(time.monotonic(), time.monotonic())


def test_the_package_has_the_header_the_types_and_the_version_of_this_release():
    header = (ROOT / "include/rdmapulse.h").read_text()
    assert (rdmapulse.INCLUDE_DIR / "rdmapulse.h").read_text() == header
    assert (rdmapulse.INCLUDE_DIR.parent / "py.typed").exists()
    assert version("rdmapulse") in subprocess.check_output([BINARY, "--version"], text=True).split()

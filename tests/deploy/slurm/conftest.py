"""A real slurmctld and slurmd with the one node n1, and three daemons on the emulated NIC.

scripts/test-deploy runs these tests as root, in network, mount and host-name namespaces of their
own, with Slurm's packages unpacked in the folder that RDMAPULSE_TEST_SLURM names.
"""

import contextlib
import os
import platform
import signal
from pathlib import Path

import pytest
from support import BINARY, ROOT, Server, attempt, get, run

SCRIPTS = ROOT / "deploy/slurm"
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
GresTypes=gpu
MailProg=/bin/true
RebootProgram=/bin/true
PluginDir={plugins}
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
Prolog={scripts}/prolog
Epilog={scripts}/epilog
HealthCheckProgram={folder}/check-once
HealthCheckInterval=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=1 Gres=gpu:2
PartitionName=all Nodes=n1 Default=YES
"""
CHECK_ONCE = """#!/bin/sh
/bin/rm {folder}/check-is-due || exit 0
exec {scripts}/health-check
"""
DAEMON = """
node = "n{number}"
state_dir = "{folder}/state-{number}"
loop_dir = "{folder}/loops"
http.listen = "127.0.0.{number}:9785"
control.listen = "127.0.0.{number}:18585"
peers.static = "127.0.0.[1-3]"
rdma = {{ devices = ["emulated"], retry_count = 1 }}
emulated = {{ {emulated} }}
background.rate = 0
probes = [{{ op = "read", interval = "500ms", deadline = "5ms", timeout = "1s", objective = 0.9 }}]
"""
SOUND = 'delay = "100us"'


class Site:
    def __init__(self, folder, packages):
        self.folder = folder
        libraries = packages / f"usr/lib/{platform.machine()}-linux-gnu"
        self.env = {
            "PATH": f"{packages}/usr/bin:/usr/sbin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{libraries}:{libraries}/slurm-wlm",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        places = {"folder": folder, "scripts": SCRIPTS, "plugins": libraries / "slurm-wlm"}
        (folder / "slurm.conf").write_text(SLURM_CONF.format(**places))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "check-once").write_text(CHECK_ONCE.format(**places))
        (folder / "check-once").chmod(0o755)

    def start(self, name, *command, env):
        return Server(self.folder / f"{name}.log", *command, env=env, patience=90)

    def write_config(self, number, emulated=SOUND):
        path = self.folder / f"n{number}.toml"
        path.write_text(DAEMON.format(number=number, folder=self.folder, emulated=emulated))
        return path

    def set_nic(self, emulated):
        """Gives n1's NIC these settings."""
        self.write_config(1, emulated)
        self.daemon.process.send_signal(signal.SIGHUP)

    def slurm(self, *command):
        return run(*command, env=self.env, cwd=self.folder).strip()

    def node(self):
        """The state of n1, and its reason."""
        shown = attempt("sinfo", "--noheader", "--Format=StateComplete:60,Reason:200", env=self.env)
        state, _, reason = shown.stdout.strip().partition(" ")
        return state, reason.strip()

    def health_check(self, parent_env=None):
        """Runs it as slurmd does: with one variable, from a process that has its own."""
        script = f"/usr/bin/env -i SLURMD_NODENAME=n1 {SCRIPTS}/health-check; exit $?"
        return attempt("/bin/sh", "-c", script, env=self.env if parent_env is None else parent_env)


def prepare_namespaces(folder, packages):
    assert "eth" not in run("ip", "link"), "run these tests with scripts/test-deploy slurm"
    run("ip", "link", "set", "lo", "up")
    # Slurm resolves no address at all on a host that has only loopback ones.
    run("ip", "address", "add", "192.0.2.1/32", "dev", "lo")
    run("hostname", "localhost")
    run("mount", "-t", "overlay", "-o", f"lowerdir={packages}/usr/sbin:/usr/sbin", "-", "/usr/sbin")
    run("mount", "-t", "tmpfs", "-", "/usr/local/bin")
    Path("/usr/local/bin/rdmapulse").symlink_to(BINARY)
    flags = ["-DNO_SANDBOX", "-shared", "-fPIC", "-o", folder / "libcuda.so.1"]
    run("cc", *flags, ROOT / "tests/deploy/libcuda.c")


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    folder, packages = tmp_path_factory.mktemp("slurm"), Path(os.environ["RDMAPULSE_TEST_SLURM"])
    prepare_namespaces(folder, packages)
    site = Site(folder, packages)
    with contextlib.ExitStack() as stack:
        for number in (3, 2, 1):
            command = [BINARY, "run", "--config", site.write_config(number)]
            daemon = site.start(f"n{number}", *command, env={"LD_LIBRARY_PATH": str(folder)})
            site.daemon = stack.enter_context(daemon)
        site.daemon.until(lambda: get("http://127.0.0.1:9785/readyz")[0] == 200)
        stack.enter_context(site.start("slurmctld", "slurmctld", "-D", "-c", env=site.env))
        slurmd = site.start("slurmd", "slurmd", "-D", "-N", "n1", env=site.env)
        site.slurmd = stack.enter_context(slurmd)
        site.slurmd.until(lambda: site.node()[0] == "idle")
        yield site


@pytest.fixture
def site(running):
    """It is left with a sound NIC, and n1 idle."""
    yield running
    running.set_nic(SOUND)
    attempt("scancel", "--me", env=running.env)
    attempt("scontrol", "cancel_reboot", "n1", env=running.env)
    attempt("scontrol", "update", "NodeName=n1", "State=RESUME", env=running.env)
    running.slurmd.until(lambda: running.node()[0] == "idle")

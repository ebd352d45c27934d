"""The health check, the prolog and the epilog, on a real Slurm."""

import json

from conftest import SOUND
from support import get

OURS = "rdmapulse: earlier"


def update(site, state, reason):
    site.slurm("scontrol", "update", "NodeName=n1", f"State={state}", f"Reason={reason}")


def start_job(site):
    job = site.slurm("sbatch", "--parsable", "--gres=gpu:1", "--wrap=sleep 300")
    site.slurmd.until(lambda: site.slurm("squeue", "--noheader", "--format=%T") == "RUNNING")
    return job


def paused_gpus():
    metrics = get("http://127.0.0.1:9785/metrics")[1].splitlines()
    return [json.loads(it.split()[-1]) for it in metrics if it.startswith("rdmapulse_paused_gpus{")]


def test_slurmd_drains_a_node_with_a_dead_nic_and_takes_that_back_once_it_is_mended(site):
    site.set_nic(f"{SOUND}, loss = 1")
    (site.folder / "check-is-due").touch()
    site.slurmd.until(lambda: site.node()[0] == "idle+drain")
    assert site.node()[1] == "rdmapulse: FAIL: NIC emulated:1 of n1: down."
    site.set_nic(SOUND)
    checked = site.health_check()
    assert checked.stdout.startswith("n1 is no longer drained"), checked
    assert "drain" not in site.node()[0]


def test_a_node_that_it_drained_and_that_then_went_down_stays_down(site):
    update(site, "DRAIN", OURS)
    update(site, "DOWN", OURS)
    assert site.health_check().returncode == 0
    assert site.node() == ("down+drain", OURS)


def test_an_operators_drain_stays(site):
    update(site, "DRAIN", "new fans")
    assert site.health_check().returncode == 0
    assert site.node() == ("idle+drain", "new fans")


def test_a_job_has_its_gpu_paused_and_its_lateness_drains_nothing_and_its_reboot_stays(site):
    job = start_job(site)
    site.daemon.until(lambda: paused_gpus() == [1])
    site.set_nic('delay = "6ms"')
    checked = site.health_check()
    assert "its own job may be the cause" in checked.stdout, checked
    assert site.node()[0] == "allocated"

    site.set_nic(SOUND)
    update(site, "DRAIN", OURS)
    site.slurm("scontrol", "reboot", "ASAP", f"reason={OURS}", "n1")
    assert site.health_check().returncode == 0
    assert site.node()[0] == "allocated+drain+reboot_requested"

    site.slurm("scontrol", "cancel_reboot", "n1")
    site.slurm("scancel", job)
    site.daemon.until(lambda: paused_gpus() == [0])


def test_it_fails_aloud_where_it_cannot_find_slurm(site):
    checked = site.health_check(parent_env={})
    assert checked.returncode == 2
    assert "set PATH and SLURM_CONF in /etc/rdmapulse/node-check.env" in checked.stderr

"""The compose file, as far as it can be checked with no container engine."""

import json
import os
import shutil
from pathlib import Path

import yaml
from support import BINARY, ROOT, Server, free_ports, get, run


def services(**variables):
    command = ["docker-compose", "-f", ROOT / "deploy/compose/compose.yaml", "config"]
    env = {"PATH": os.environ["PATH"], **variables}
    return json.loads(run(*command, "--format", "json", env=env))["services"]


def mounts(service):
    return {it["target"]: Path(it["source"]) for it in services()[service]["volumes"]}


def addresses():
    return {f"{name}:{it['ports'][0]['target']}" for name, it in services().items()}


def test_ports_are_published_on_loopback_only_and_every_file_is_there():
    everything = services()
    assert set(everything) == {"demo", "prometheus", "alertmanager", "grafana"}
    for service in everything.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(Path(it["source"]).exists() for it in service.get("volumes", []))
    build = everything["demo"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def test_prometheus_loads_the_rules_and_finds_the_demo_and_alertmanager(tmp_path):
    for target, source in mounts("prometheus").items():
        shutil.copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    assert "rules found" in run("promtool", "check", "config", tmp_path / "prometheus.yml")
    config = yaml.safe_load((tmp_path / "prometheus.yml").read_text())
    jobs = config["scrape_configs"] + config["alerting"]["alertmanagers"]
    targets = {target for job in jobs for it in job["static_configs"] for target in it["targets"]}
    assert len(targets) == 2 and targets <= addresses()


def test_alertmanager_takes_its_config():
    run("amtool", "check-config", mounts("alertmanager")["/etc/alertmanager/alertmanager.yml"])


def test_grafana_is_pointed_at_prometheus_and_the_dashboards():
    files = mounts("grafana")

    def provisioned(kind):
        return yaml.safe_load(files[f"/etc/grafana/provisioning/{kind}/rdmapulse.yml"].read_text())

    (source,) = provisioned("datasources")["datasources"]
    assert source["url"].removeprefix("http://") in addresses()
    (provider,) = provisioned("dashboards")["providers"]
    assert list(files[provider["options"]["path"]].glob("*.json"))
    rules = [rule for group in provisioned("alerting")["groups"] for rule in group["rules"]]
    assert {rule["data"][0]["datasourceUid"] for rule in rules} == {source["uid"]}


def test_the_demos_command_injects_its_fault(tmp_path):
    demo = services(AFTER="1s")["demo"]
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [word.replace("0.0.0.0:9785", address) for word in demo["command"]]
    assert address in command

    def injected():
        status, text = get(f"http://{address}/api/v1/snapshot")
        return status == 200 and json.loads(text)["demo"]["fault"] == "tail-spike"

    with Server(tmp_path / "log", BINARY, *command, env=demo["environment"]) as server:
        server.until(injected)

"""Runs a synthetic fleet through `promtool test rules`, against the shipped rule file."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import quote_plus

import yaml

from dashboards.generator.links import VARIABLES

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yml"
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}


def _braces(labels):
    return "{" + ", ".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"


def _input(series, minutes, scrape):
    samples = series.course.samples(scrape, minutes * 60 // scrape + 1)
    words = [
        str(now) if now is not None else "_" if before is None else "stale"
        for before, now in zip([None, *samples], samples, strict=False)
    ]
    labels = {name: value for name, value in series.labels.items() if value}
    return {"series": series.name + _braces(labels), "values": " ".join(words)}


def _expect(expr, minute, alerts):
    samples = [{"labels": _braces(labels), "value": 1} for labels in alerts]
    query = f"group without (alertstate, severity) ({expr})"
    return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}


def check(
    directory, fleet, minutes, alerts, *, resolved=False, texts=(), scrape=60, backwards=False
):
    """Exactly these alerts fire at some time, and at the end all of them do, or none if `resolved`.

    `texts` has the summary and the description of each alert in turn, to check those too. With
    `backwards`, each group runs before those whose results it reads.
    """
    firing = 'ALERTS{alertstate="firing"}'
    test = {
        "interval": f"{scrape}s",
        "input_series": [_input(series, minutes, scrape) for series in fleet.series()],
        "promql_expr_test": [
            _expect(f"max_over_time({firing}[1d])", minutes, alerts),
            _expect(firing, minutes, [] if resolved else alerts),
        ],
        "alert_rule_test": [_worded(*it, minutes) for it in zip(alerts, texts, strict=False)],
    }
    suite = {
        "rule_files": [str(RULES)],
        "evaluation_interval": "1m",
        "group_eval_order": [group["name"] for group in GROUPS][:: -1 if backwards else 1],
        "tests": [test],
    }
    path = directory / "test.json"
    path.write_text(json.dumps(suite))
    ran = subprocess.run(
        ["promtool", "test", "rules", path], check=False, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def _dashboard_url(template, labels):
    """What the template should come to, worked out apart from it."""
    address = template.partition("{{ range")[0]
    address = re.sub("{{ if.*end }}", "pair" if "node" in labels else "fleet", address)
    variables = sorted(it for it in labels.items() if re.fullmatch(VARIABLES, it[0]))
    return address + "".join(f"&var-{name}={quote_plus(text)}" for name, text in variables)


def _worded(labels, text, minute):
    rule = ALERTS[labels["alertname"]]
    annotations = rule["annotations"] | dict(zip(("summary", "description"), text, strict=False))
    annotations["dashboard_url"] = _dashboard_url(annotations["dashboard_url"], labels)
    expected = {"exp_labels": labels | rule["labels"], "exp_annotations": annotations}
    return {"alertname": rule["alert"], "eval_time": f"{minute}m", "exp_alerts": [expected]}

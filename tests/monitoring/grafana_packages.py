"""Grafana's own schema and data library, from its npm packages."""

import json
import re
import subprocess
from pathlib import Path

HOME = Path(__file__).parent / "grafana"


def schema_errors(directory, boards):
    """What the compiler says of each dashboard that does not have the schema's type, by name."""
    schema = json.dumps(str(HOME / "schema"))
    for name, board in boards.items():
        literal = json.dumps(board, indent=1)
        text = (
            f"import type {{ Dashboard }} from {schema};\nexport const it: Dashboard = {literal};"
        )
        (directory / f"{name}.ts").write_text(text)
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "--target", "es2022"]
    command = [HOME / "node_modules/.bin/tsc", *flags, *(f"{name}.ts" for name in boards)]
    ran = subprocess.run(command, cwd=directory, check=False, capture_output=True, text=True)
    errors = dict(re.findall(r"^(\S+)\.ts(\(.*(?:\n .*)*)", ran.stdout, re.MULTILINE))
    assert bool(errors) == bool(ran.returncode), ran.stdout + ran.stderr
    return errors


def library(command, given=None):
    """Runs library.cjs."""
    arguments = ["node", HOME / "library.cjs", command]
    return json.loads(subprocess.check_output(arguments, input=json.dumps(given), text=True))


def drawn_tables(tables):
    """The columns that each of some (panel, result of its query) ends up with."""

    def rows(result):
        names = sorted({name for series in result for name in series["metric"]})
        return [
            {"Time": 0}
            | {name: series["metric"].get(name, "") for name in names}
            | {"Value": float(series["value"][1])}
            for series in result
        ]

    given = [
        {"rows": rows(it), "transformations": panel["transformations"]} for panel, it in tables
    ]
    return library("transform", given)

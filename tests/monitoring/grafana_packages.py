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


def known_names():
    """The units, matchers and transformations of Grafana's library."""
    return json.loads(subprocess.check_output(["node", HOME / "library.cjs"]))

"""Imports run down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_one_way():
    rows = re.findall(
        r"^\| (`\w+(?:/|\.py)`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M
    )
    depth = {part: i for i, row in enumerate(rows) for part in re.findall(r"`(\w+)", row)} | {"__main__": 0}
    upward, with_torch = set(), set()
    for file in (ROOT / "msgaze").rglob("*.py"):
        part = file.relative_to(ROOT).with_suffix("").parts[1]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (
                    f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names
                ):
                    top, other, *_ = f"{name}.".split(".")
                    with_torch |= {part} if top == "torch" else set()
                    if top == "msgaze" and depth.get(other, len(rows) - 1) < depth.get(part, len(rows) - 1):
                        upward.add((part, name))
    assert upward == {("weights", "msgaze.maps.consensus.posterior")}
    assert with_torch == {"nn"}

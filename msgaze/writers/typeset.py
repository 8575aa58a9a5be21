"""Tables for people to read: on a terminal, in Markdown and in LaTeX."""

import re

import numpy as np
import pandas as pd

_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_TEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}
_TEX |= {character: "\\" + character for character in "&%$#_{}"}
_SHOWN_P = 1e-4


def cells(table: pd.DataFrame, joint: str = " ({})") -> pd.DataFrame:
    """Every value as text. The columns NAME_low and NAME_high become an interval in NAME's."""
    shown = {}
    for name in map(str, table):
        if (stem := re.sub("_(low|high)$", "", name)) in shown and {f"{stem}_low", f"{stem}_high"} <= set(
            table
        ):
            continue
        column = table[name]
        if column.dtype.kind != "f":
            yes_no = column.dtype.kind == "b"
            shown[name] = [("yes" if value else "no") if yes_no else printable(value) for value in column]
            continue
        form = _p if re.fullmatch("p(_.*)?", name) and not (column > 1).any() else _number
        shown[name] = list(map(form, column))
        if {f"{name}_low", f"{name}_high"} <= set(table):
            for i, (low, high) in enumerate(zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)):
                shown[name][i] += joint.format(f"{form(low)} to {form(high)}") if high - low > 1e-6 else ""
    return pd.DataFrame(shown)


def printable(value: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2g}" if 1e-6 < abs(value) < 5e-4 else f"{value:z.3f}"


def _p(value: float) -> str:
    return "" if np.isnan(value) else f"< {_SHOWN_P}" if value < _SHOWN_P else f"{value:.4f}"


def markdown(table: pd.DataFrame, note: str) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]|&~$#!@^]|<(?! )|>|:(?=\S)|(?<=www)\.", r"\\\g<0>", cell)

    shown = cells(table)
    rules = ["--:" if table[name].dtype.kind in "fiu" else "---" for name in shown]
    rows = [list(map(text, shown)), rules, *shown.map(text).to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + (f"\n{text(note)}\n" if note else "")


def latex(table: pd.DataFrame, note: str) -> str:
    """A `tabular` that needs no package."""

    def text(cell: str) -> str:
        return re.sub("-(?=-)", "-{}", "".join(_TEX.get(character, character) for character in cell))

    def number(cell: str) -> str:
        mean, _, interval = re.sub(r"(?<!e)-", "$-$", cell).replace("<", "$<$").partition("\n")
        return rf"\shortstack[r]{{{mean}\\ \scriptsize {interval}}}" if interval else mean

    shown = cells(table, "\n{}")
    numeric = {name: table[name].dtype.kind in "fiu" for name in shown}
    body = pd.DataFrame({name: shown[name].map(number if numeric[name] else text) for name in shown})
    head, *rows = (" & ".join(row) + r" \\" for row in [map(text, shown), *body.to_numpy()])
    start = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric.values())}}}"
    foot = [rf"\multicolumn{{{len(numeric)}}}{{l}}{{\scriptsize {text(note)}}} \\"] if note else []
    return "\n".join([start, r"\hline", head, r"\hline", *rows, r"\hline", *foot, r"\end{tabular}", ""])

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from quasibayes.tables.documents import Summary, Table

NAMES = [
    "β₁",
    "θ\u0302",
    "Δ log(w) \N{MULTIPLICATION SIGN} âge²",
    "x ≤ \N{MINUS SIGN}1 ± ∞",
    "\N{MICRO SIGN} ϵ ϕ χ²",
    "".join(map(chr, range(0x3B1, 0x3CA))),
    "".join(chr(code) for code in range(0x391, 0x3AA) if code != 0x3A2),
    "C(region, Treatment('north'))[T.south_east]:np.log(household_income_per_head)",
    "W" * 12,
    "a_b & <c> | 5% #1 {x} ~^\\",
]


def wide_summary():
    values = np.random.default_rng(0).normal(size=(len(NAMES), 14)) * np.logspace(-5, 6, 14)
    frame = pd.DataFrame(values, NAMES).add_prefix("column ").assign(prior="flat on a box " * 4)
    tables = [Table(frame.iloc[:3, :count], NAMES[0]) for count in range(1, 8)]
    tables += [Table(pd.DataFrame(np.full((2, count), -0.001234))) for count in range(4, 10)]
    facts = dict(zip(NAMES, reversed(NAMES), strict=True)) | {"Prior": "flat " * 40}
    return Summary(NAMES[2], facts, [Table(frame), *tables], [" ".join(NAMES[:5]) * 5])


def test_symbols_become_commands():
    latex = Table(pd.DataFrame({"β₁": ["\N{MINUS SIGN}2"]}, ["θ\u0302"])).to_latex()
    assert r"$\beta$\textsubscript{1}" in latex
    assert r"$\hat{\mbox{$\theta$}}$ & $-$2" in latex


def test_a_wide_table_loses_no_cell():
    latex = Table(pd.DataFrame(np.arange(1000, 1060).reshape(2, 30))).to_latex()
    assert all(latex.count(f"{value:,}") == 1 for value in range(1000, 1060))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("points", [10, 11, 12])
def test_it_compiles_within_the_margins(tmp_path, points):
    preamble = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    page = "\n".join([preamble, wide_summary().to_latex(), r"\end{document}"])
    (tmp_path / "page.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert r"Overfull \hbox" not in run.stdout

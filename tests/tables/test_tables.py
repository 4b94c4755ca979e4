import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from quasibayes.tables.cells import format_cell
from quasibayes.tables.documents import Summary, Table

NAME = "a_b & <c> | *d*"


@pytest.fixture
def summary():
    frame = pd.DataFrame({NAME: [-1.5, np.nan], "n": [3, 9275]}, index=[NAME, "[x]"])
    return Summary(NAME, {NAME: NAME}, [Table(frame, NAME)], [NAME])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.23456e-8, "1.235e-08"),
        (0.00123456, "0.001235"),
        (-0.5, "-0.5000"),
        (999.96, "1,000"),
        (123456.7, "123,457"),
        (1.23456e9, "1.235e+09"),
        (-0.0, "0"),
        (np.float32(2), "2.000"),
        (np.int64(9275), "9,275"),
        (np.nan, "n/a"),
        (pd.NA, "n/a"),
        (-np.inf, "-inf"),
        (np.True_, "yes"),
        ("[0, 1]", "[0, 1]"),
    ],
)
def test_cells(value, text):
    assert format_cell(value) == text


def test_text_lines_up_decimal_points():
    frame = pd.DataFrame({"mean": [-12.5, 0.25], "kind": ["box", "normal"]}, index=["a", "bb"])
    assert str(Table(frame, "Title")).splitlines() == [
        "Title",
        "         mean   kind",
        "----------------------",
        "a    -12.50     box",
        "bb     0.2500   normal",
        "----------------------",
    ]


def test_wide_content_fits_the_page_and_loses_nothing():
    frame = pd.DataFrame(np.arange(1000, 1060).reshape(2, 30))
    facts = {"Prior": "box " * 60, "N": "3", "Draws": "4", "Seed": "5"}
    text = str(Summary("Title", facts, [Table(frame)], ["word " * 90]))
    assert max(map(len, text.splitlines())) <= 100
    assert all(f"{value:,}" in text for value in range(1000, 1060))
    assert (text.count("box"), text.count("word")) == (60, 90)


def test_names_stay_text_in_html(summary):
    page = ElementTree.fromstring(f"<div>{summary._repr_html_()}</div>")
    assert list(page.itertext()).count(NAME) == 7


def test_names_stay_text_in_latex(summary):
    latex = summary.to_latex()
    assert latex.count(r"a\_b \& \textless{}c\textgreater{} \textbar{} *d*") == 7
    assert r"$-$1.500 & 3 \\" in latex
    assert r"{}[x] & n/a & 9,275 \\" in latex


def test_names_stay_text_in_markdown(summary):
    markdown = summary.to_markdown()
    assert markdown.count(r"a\_b &amp; &lt;c&gt; \| \*d\*") == 7
    rows = [line for line in markdown.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [4] * 4


def test_frames_keep_their_numbers_and_summaries_pickle(summary):
    pd.testing.assert_frame_equal(summary.to_frame(), summary.tables[0].frame)
    assert repr(pickle.loads(pickle.dumps(summary))) == str(summary)


def test_several_index_levels_and_empty_tables():
    index = pd.MultiIndex.from_tuples([(0.1 + 0.2, "a")], names=["tau", "name"])
    lines = str(Table(pd.DataFrame({("se", "robust"): [1.0]}, index))).splitlines()
    assert [lines[0].split(), lines[2].split()] == [
        ["tau", "name", "se", "robust"],
        ["0.3", "a", "1.000"],
    ]
    assert "mean" in str(Table(pd.DataFrame(columns=["mean"])))

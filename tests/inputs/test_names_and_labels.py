import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from quasibayes.inputs import design_from_arrays, design_from_formula, read_object


@pytest.fixture
def data():
    values = np.random.default_rng(0).lognormal(size=(30, 6))
    frame = pd.DataFrame(values, columns=["y", "d", "d_hat", "z", "sun.light", "sun"])
    return frame.assign(**{"class": np.arange(30) % 3})


@pytest.mark.parametrize(
    "formula", ["y ~ d_hat + [d ~ z]", "y ~ [d ~ z] + d_hat", "y ~ [d ~ z] + . - d - z"]
)
def test_a_regressor_may_end_in_hat(data, formula):
    design = design_from_formula(formula, data[["y", "d", "d_hat", "z"]])
    assert design.x_names == ["Intercept", "d_hat", "d"]
    assert_array_equal(design.x[:, 1:], data[["d_hat", "d"]])
    assert_array_equal(design.z[:, 1:], data[["d_hat", "z"]])


def test_such_a_name_may_be_interacted_or_an_instrument(data):
    design = design_from_formula("y ~ d_hat:sun + [d ~ d_hat]", data)
    assert_allclose(design.z[:, 1:], np.c_[data.d_hat * data.sun, data.d_hat])


def test_dotted_names_and_keywords_inside_expressions(data):
    formula = "y ~ np.log(sun.light) + center(sun.light.clip(0, 1)) + C(`class`) + `class`:sun"
    design = design_from_formula(formula, data)
    light, kind = data["sun.light"], data["class"]
    low = light.clip(0, 1)
    expected = np.c_[np.log(light), low - low.mean(), kind == 1, kind == 2, kind * data.sun]
    assert_allclose(design.x[:, 1:], expected)
    assert_allclose(design.regressors(data.tail(2))[0], design.x[-2:])
    with pytest.raises(ValueError, match="backticks"):
        design_from_formula("y ~ C(class)", data)


def test_a_labelled_binary_outcome_is_its_codes():
    lived, file = np.array([1, 0, 0, 1, 1]), io.BytesIO()
    pd.DataFrame({"lived": lived}).to_stata(file, value_labels={"lived": {0: "no", 1: "alive"}})
    data = pd.read_stata(io.BytesIO(file.getvalue()))
    data.loc[0, "lived"] = np.nan
    for design in design_from_formula("lived ~ 1", data), design_from_arrays(data.lived, lived):
        assert (design.y_name, design.y.tolist()) == ("lived[alive]", lived[1:].tolist())
    for unclear in data.lived.astype(object), data.lived.cat.add_categories("unknown"):
        with pytest.raises(ValueError, match="must be numeric"):
            design_from_formula("lived ~ 1", data.assign(lived=unclear))


@pytest.mark.parametrize("term", ["g", "C(g)"])
@pytest.mark.parametrize("rows", [["mid", "high", "low"], ["high", "low", "mid"]])
def test_a_polars_enum_keeps_its_order(term, rows):
    g = pl.Series(rows, dtype=pl.Enum(["low", "mid", "high", "unused"]))
    design = design_from_formula(f"y ~ {term}", pl.DataFrame({"y": [1, 2, 3], "g": g}))
    assert design.x_names == ["Intercept", f"{term}[T.mid]", f"{term}[T.high]"]
    assert design.x[:, 1].tolist() == [row == "mid" for row in rows]


def test_masked_rows_leave_every_part_of_the_data():
    y = np.ma.masked_equal([1, -9, 3, 4, 5, 6], -9)
    x = np.ma.masked_equal([[1, 1], [2, 2], [3, -9], [4, 4], [5, 5], [6, 6]], -9)
    weights = np.ma.masked_equal([1, 2, 3, -9, 5, 6], -9)
    data = {"pair": (y, x), "plain": pd.Series(range(1, 7)), "grid": np.ones(4), "rate": 2}
    data, weights, clusters = read_object(data, weights=weights, clusters=list("abcdef"))
    for kept in data["pair"][0], data["pair"][1][:, 1], data["plain"], weights:
        assert kept.tolist() == [1, 5, 6]
    assert type(data["pair"][0]) is np.ndarray
    assert (clusters, len(data["grid"]), data["rate"]) == (list("aef"), 4, 2)
    with pytest.raises(ValueError, match="lengths must agree"):
        read_object((y, y[:3]))


def test_masked_records():
    text = io.StringIO("y,x\n1,2\n,3\n4,5\n")
    records = np.genfromtxt(text, delimiter=",", names=True, usemask=True, dtype=int)
    assert read_object(records)[0]["x"].tolist() == [2, 5]
    assert design_from_formula("y ~ x", records).y.tolist() == [1, 4]

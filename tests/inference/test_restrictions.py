import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formulaic.utils.constraints import LinearConstraints
from numpy.testing import assert_allclose

from quasibayes.inference.restrictions import linear_restrictions

NAMES = ["a", "b", "a:b", "C(g)[T.1]", "I(x / 10)", "e", "net pay", "a-b", "2", "(Intercept)", "β"]


@pytest.mark.parametrize(
    ("restrictions", "rows"),
    [
        ("a = b = 0", [({"a": 1, "b": -1}, 0), ({"b": 1}, 0)]),
        ("a = -1", [({"a": 1}, -1)]),
        ("a = \N{MINUS SIGN}1.", [({"a": 1}, -1)]),
        ("e=1e-1", [({"e": 1}, 0.1)]),
        ("a:b = 0", [({"a:b": 1}, 0)]),
        ("C(g)[T.1] = `I(x / 10)`", [({"C(g)[T.1]": 1, "I(x / 10)": -1}, 0)]),
        ("`C(g)[T.1]` + 2*I(x/10) = 3", [({"C(g)[T.1]": 1, "I(x / 10)": 2}, 3)]),
        ("net pay, β = (Intercept)", [({"net pay": 1}, 0), ({"β": 1, "(Intercept)": -1}, 0)]),
        ("a-b = 2, `a-b` = `2`", [({"a": 1, "b": -1}, 2), ({"a-b": 1, "2": -1}, 0)]),
        (("a", "b = 1e-20"), [({"a": 1}, 0), ({"b": 1}, 1e-20)]),
    ],
)
def test_text_means_what_it_says(restrictions, rows):
    matrix, values = linear_restrictions(restrictions, NAMES)
    assert_allclose(matrix, [[row.get(name, 0) for name in NAMES] for row, _ in rows])
    assert_allclose(values, [value for _, value in rows])


@pytest.mark.parametrize(
    "restrictions",
    [
        "a + 2 * b = 3, c + b - a / 10",
        "(a + b) / 2 = 3 * (c - 1)",
        ["a = b", "c = 1"],
        {"a": 19, "a + b": -2},
        np.eye(3)[:2],
        [1, -1, 0],
        [[1, 0, 0], [0, 1, 0]],
        (np.eye(3), [1, 2, 3]),
        ([1, 1, 1], 4),
        LinearConstraints([[1, 2, 3]], [4]),
    ],
)
def test_every_form_that_formulaic_reads(restrictions):
    peer = LinearConstraints.from_spec(restrictions, variable_names=list("abc"))
    matrix, values = linear_restrictions(restrictions, list("abc"))
    assert_allclose(matrix, peer.constraint_matrix)
    assert_allclose(values, peer.constraint_values)


def test_a_chain_gives_the_joint_test():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=list("yabc"))
    fit = smf.ols("y ~ a + b + c", data).fit()
    test = fit.f_test(linear_restrictions("a = b = c = 0", list(fit.params.index)))
    assert_allclose([test.fvalue, test.df_num], [fit.fvalue, 3])


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        ("ab = 0", "'ab', an unknown parameter.* and 5 more"),
        ("C(g)[T.2] = 0", r"'C\(g\)\[T.2\]', an unknown parameter; use one of 'C\(g\)\[T.1\]'"),
        ("p0_ = `q`", "'p0_', an unknown parameter"),
        *[(text, "Write linear") for text in ("a * b = 1", "a > 0", "a =", "1 = 1", "", "a b", [])],
        ("a / 0 = 1", "not finite"),
        (np.eye(2), "one column for each of the 11"),
        ((np.eye(11), [1, 2]), "one value for each row"),
    ],
)
def test_errors_are_plain(restrictions, message):
    with pytest.raises(ValueError, match=message) as raised:
        linear_restrictions(restrictions, NAMES)
    assert "\x1b" not in str(raised.value)

import numpy as np
import pandas as pd
import pytest

from quasibayes.inputs import (
    check_full_rank,
    check_identified,
    design_from_arrays,
    design_from_formula,
    drop_redundant_instruments,
)


@pytest.mark.parametrize("seed", range(5))
def test_rank_does_not_depend_on_units(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 20_000))
    year = rng.integers(2018, 2021, len(a))
    matrix = np.column_stack([np.ones(len(a)), year, year**2, a, b, c, 3 * a - c])
    matrix *= 10 ** rng.uniform(-6, 9, 7)
    names = ["one", "year", "square", "a", "b", "c", "sum"]
    check_full_rank(matrix[:, :-1], names[:-1], "regressors")
    with pytest.raises(ValueError, match=r"'sum' is a linear combination of 'a', 'c'\."):
        check_full_rank(matrix, names, "regressors")


def test_collinearity_is_seen_through_float32_rounding():
    a, b = np.random.default_rng(0).normal(size=(2, 500)).astype(np.float32)
    with pytest.raises(ValueError, match="collinear"):
        check_full_rank(np.column_stack([a, b, a + b]).astype(float), "abc", "regressors")


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ [a + b ~ c]", 30, r"Too few instruments: 2 for 3.*\('a', 'b'\)"),
        ("y ~ a + b", 3, "Too few rows: 3 for 3"),
        ("y ~ a + I(2 * a)", 30, "regressors are collinear"),
        ("y ~ a + [b ~ I(a + 1)]", 30, "instruments are collinear.*'Intercept', 'a'"),
        ("y ~ I(0 * a)", 30, "is zero"),
        ("y ~ 0", 30, "no regressors"),
    ],
)
def test_unidentified_designs_name_the_cause(formula, rows, message):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 4)), columns=list("yabc"))
    with pytest.raises(ValueError, match=message):
        check_identified(design_from_formula(formula, data))


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    judge = rng.integers(0, 48, 3000)
    data = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["y", "d", "a"])
    return data.assign(judge=judge, court=judge // 6)


def test_judges_nested_in_courts_keep_their_span(cases):
    design = drop_redundant_instruments(design_from_formula("y ~ C(court) + [d ~ C(judge)]", cases))
    check_identified(design)
    assert design.redundant == [f"C(judge)[T.{6 * court + 5}]" for court in range(1, 8)]
    assert len(design.z_names) == design.z.shape[1] == 48
    fitted = design.z @ np.linalg.lstsq(design.z, cases.d)[0]
    np.testing.assert_allclose(fitted, cases.groupby("judge").d.transform("mean"))
    assert drop_redundant_instruments(design) is design


def test_exogenous_columns_stay_wherever_they_are():
    y, d, a, b, z = np.random.default_rng(0).normal(size=(5, 200))
    instruments = np.column_stack([1e6 * (a - b), 0 * z, z, a, z + b, a, b])
    design = drop_redundant_instruments(design_from_arrays(y, np.c_[d, a, b], instruments))
    assert design.redundant == ["z0", "z1", "z4", "z5"]
    np.testing.assert_array_equal(design.z, np.c_[z, a, b])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ C(judge) + [d ~ C(court)]", r"48 for 49.*'C\(court\)\[T.1\]'.* and 1 more\."),
        ("y ~ a + I(2 * a) + [d ~ C(court)]", "regressors are collinear"),
        ("y ~ C(judge) + I(judge * 1)", "regressors are collinear.* and 41 more"),
    ],
)
def test_dropping_instruments_hides_no_fault(cases, formula, message):
    with pytest.raises(ValueError, match=message) as raised:
        check_identified(drop_redundant_instruments(design_from_formula(formula, cases)))
    assert len(str(raised.value)) < 320

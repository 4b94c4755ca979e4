import numpy as np
import pandas as pd
import polars as pl
import pytest

from quasibayes.inputs import (
    check_indexes,
    design_from_arrays,
    design_from_formula,
    label_codes,
    read_object,
)

DATA = pd.DataFrame(
    {"y": np.arange(6.0), "firm": list("bacabc"), "year": [1990, 1990, 1991, 1991, 1992, 1992]},
    index=list("uvwxyz"),
)
CODES = np.array([[1, 0], [0, 0], [2, 1], [0, 1], [1, 2], [2, 2]])
VALUES = {
    "list": lambda d: [d.firm, d.year],
    "tuple": lambda d: (d.firm.tolist(), d.year.to_numpy()),
    "array": lambda d: d[["firm", "year"]].to_numpy(),
    "rows": lambda d: list(zip(d.firm, d.year, strict=True)),
    "frame": lambda d: d[["firm", "year"]],
    "polars": lambda d: pl.DataFrame({"a": d.firm.tolist(), "b": d.year.tolist()}),
}
NAMES = {
    "names": lambda d: ["firm", "year"],
    "tuple of names": lambda d: ("firm", "year"),
    "mixed": lambda d: ["firm", d.year],
}


@pytest.mark.parametrize("form", VALUES | NAMES)
def test_every_spelling_of_two_way_clusters(form):
    make = (VALUES | NAMES)[form]
    designs = [lambda d: design_from_formula("y ~ 1", d, labels={"clusters": make(d)})]
    if form in VALUES:
        designs += [lambda d: design_from_arrays(d.y, np.ones(6), labels={"clusters": make(d)})]
    holed = DATA.assign(year=DATA.year.where(DATA.firm != "a"))
    for design in designs:
        np.testing.assert_array_equal(design(DATA).extras["clusters"], CODES)
        assert design(holed).extras["clusters"].tolist() == [[0, 0], [1, 1], [0, 2], [1, 2]]
        assert list(design(holed).index) == list("uwyz")
    padded = DATA.reindex([*DATA.index, "blank"])
    for frame in [DATA] + [padded] * (form != "polars"):
        data, clusters = read_object(frame, clusters=make(frame))
        check_indexes(data=data, clusters=clusters)
        np.testing.assert_array_equal(label_codes(clusters, "clusters"), CODES)


@pytest.mark.parametrize(
    "clusters", ["firm", ["firm"], [DATA.firm], list("bacabc"), DATA[["firm"]]]
)
def test_one_way_clusters_are_a_vector(clusters):
    design = design_from_formula("y ~ 1", DATA, labels={"clusters": clusters})
    assert design.extras["clusters"].tolist() == CODES[:, 0].tolist()
    for data in (DATA, dict(DATA) | {"scale": 2.0}):
        codes = label_codes(read_object(data, clusters=clusters)[1], "clusters")
        assert codes.tolist() == CODES[:, 0].tolist()


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        (["firm", "year", "y"], "3 columns, but only one-way and two-way"),
        (np.ones((6, 3)), "3 columns, but only one-way and two-way"),
        (["firm", "yaer"], "no column 'yaer'.*'year'"),
        ([DATA.firm, DATA.year[:5]], r"6 rows but clusters\[1\] has 5"),
        ([DATA.firm.to_numpy(), DATA.year[::-1]], "indexes"),
        (list("abcab"), "6 rows but clusters has 5"),
    ],
)
def test_bad_clusters_name_the_cause(clusters, message):
    with pytest.raises(ValueError, match=message):
        design_from_formula("y ~ 1", DATA, labels={"clusters": clusters})

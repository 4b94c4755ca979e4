"""The private methods of formulaic that we override: a new release must keep each of them."""

import inspect
from unittest import mock

import pytest
from formulaic.materializers import PandasMaterializer

from quasibayes.inputs import design_from_formula
from quasibayes.inputs.materializer import Materializer

OVERRIDDEN = [
    "_lookup",
    "_evaluate",
    "_encode_evaled_factor",
    "_get_columns_for_term",
    "_combine_columns",
]


def test_nothing_else_is_overridden():
    ours = (name for name, value in vars(Materializer).items() if inspect.isfunction(value))
    assert {name for name in ours if hasattr(PandasMaterializer, name)} == {"__init__", *OVERRIDDEN}


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_formulaic_calls_each_with_the_same_arguments(name):
    ours, theirs = getattr(Materializer, name), getattr(PandasMaterializer, name)
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
    with mock.patch.object(Materializer, name, autospec=True, side_effect=ours) as method:
        design = design_from_formula("y ~ 0 + a:C(g)", {"y": [1, 2], "a": [3, 4], "g": [0, 1]})
    assert method.called
    assert design.x.tolist() == [[3, 0], [0, 4]]

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quasibayes as qb
from objectives import Moments
from objectives.support.guarded import Guarded, to_floats

THETA = np.ones(1)


def total(theta, data):
    return theta[0] + np.sum(data["x"])


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_a_call_leaves_no_trace(container):
    guarded = Guarded(total, container({"x": np.arange(4.0)}))
    before = pickle.dumps(guarded), dict(vars(guarded))
    assert guarded(THETA) == 7
    assert pickle.dumps(guarded) == before[0]
    assert all(value is before[1][name] for name, value in vars(guarded).items())


def test_one_call_per_evaluation():
    calls = []

    def invert(theta, x):
        calls.append(theta[0])
        return np.linalg.inv(theta * x)

    guarded = Guarded(invert, np.eye(2))
    guarded(THETA)
    with pytest.raises(np.linalg.LinAlgError):
        guarded(0 * THETA)
    guarded(THETA)
    assert calls == [1, 0, 1]


def test_a_write_is_recognised_whatever_the_message():
    def solver(theta, x):
        if theta[0] < 0:
            raise ValueError("read-only is in this message")
        if theta[0] > 1:
            if not x.flags.writeable:
                raise TypeError("unsupported buffer")
            x += 1
        return x.sum(), x.flags.writeable

    guarded = Guarded(solver, np.zeros(2))
    with pytest.raises(ValueError, match="in this message"):
        guarded(-THETA)
    assert guarded(THETA) == (0, False)
    assert [guarded(2 * THETA) for _ in range(2)] == [(2, True)] * 2


def test_writes_to_a_frame_do_not_last():
    def careless(theta, data):
        data.loc[0, "x"] += 1
        return data.x.sum()

    guarded = Guarded(careless, pd.DataFrame({"x": [1.0, 2.0]}))
    assert [guarded(THETA) for _ in range(3)] == [4] * 3


def test_masked_values_are_never_used():
    y = np.ma.masked_equal(np.where(np.arange(200) % 7, np.arange(200.0), -999), -999)
    result = qb.extremum(Moments(lambda t, y: y - t[0], y, {"mean": 0}), seed=0)
    assert result.nobs == y.count()
    assert_allclose(result.params, y.mean(), rtol=1e-6)
    assert np.isnan(to_floats(y, "output")).sum() == y.mask.sum()

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess

import quasibayes as qb
from objectives import Likelihood

COUNT_MODELS = {
    "poisson": smf.poisson,
    "glm": lambda *data, **options: smf.glm(*data, family=sm.families.Poisson(), **options),
    "negative binomial": smf.negativebinomial,
}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=400), rng.uniform(5, 30, 400)
    frame = pd.DataFrame({"x": x, "years": years, "g": np.arange(400) % 40})
    frame["y"] = rng.poisson(years * np.exp(0.3 * x - 1) * rng.gamma(2, 0.5, 400))
    frame["choice"] = np.argmax(np.outer(x, [0, 1, -1]) + rng.gumbel(size=(400, 3)), axis=1)
    frame.loc[3, "x"] = np.nan
    return frame.set_axis(np.arange(400) + 1000)


def estimate(model, **options):
    return qb.extremum(Likelihood.from_statsmodels(model, **options), seed=0)


@pytest.mark.parametrize("kind", COUNT_MODELS)
@pytest.mark.parametrize("option", ["exposure", "offset"])
def test_predictions_use_the_new_exposure(data, kind, option):
    values = data.years if option == "exposure" else np.log(data.years)
    result = estimate(COUNT_MODELS[kind]("y ~ x", data, **{option: values}))
    intercept, slope = result.params.iloc[:2]
    for new in data, pd.DataFrame({"x": [0.5, np.nan, 1], "years": [100, 1, 2]}):
        assert_allclose(result.predict(new), new.years * np.exp(intercept + slope * new.x))
    assert_allclose(result.predict(), result.predict(data).dropna())
    with pytest.raises(ValueError, match=f"has an {option}"):
        result.predict(pd.DataFrame({"x": [0.5]}))


def test_an_exposure_that_is_no_column(data):
    data = data.dropna()
    x = sm.add_constant(data[["x"]])
    for model in (
        smf.poisson("y ~ x", data, exposure=data.years / 7),
        sm.Poisson(data.y, x, exposure=data.years / 7),
    ):
        result, peer = estimate(model), model.fit(disp=0)
        new = data.assign(const=1.0).iloc[[9, 2]]
        assert_allclose(result.predict(new), peer.predict()[[9, 2]], rtol=1e-5)
        changed = new.assign(x=0.0)
        assert_allclose(
            result.predict(changed.assign(exposure=2)), 2 * np.exp(peer.params.iloc[0]), rtol=1e-5
        )
        with pytest.raises(ValueError, match="column named 'exposure'"):
            result.predict(changed)
    result = estimate(sm.Poisson(data.y.values, x.values, offset=np.log(data.years)))
    assert_allclose(result.predict(x.values), result.predict())


def test_two_columns_that_gave_the_exposure_must_agree(data):
    data["log_years"] = np.log(data.years)
    result = estimate(smf.poisson("y ~ x", data, offset=data.log_years))
    with pytest.raises(ValueError, match=r"'years', 'log_years'.*disagree"):
        result.predict(data.assign(years=1.0))


@pytest.mark.parametrize("form", ["name", "list of a name", "all rows", "array", "kept rows"])
def test_clusters_follow_the_rows_that_statsmodels_kept(data, form):
    model, kept = smf.poisson("y ~ x", data), data.dropna().g
    forms = {"name": "g", "list of a name": ["g"], "all rows": data.g, "array": data.g.values}
    peer = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": kept, "use_correction": False})
    result = estimate(model, clusters=forms.get(form, kept))
    assert_allclose(result.standard_errors["sandwich"], peer.bse, rtol=1e-4)


@pytest.mark.parametrize("form", ["nb2", "nb1", "geometric", "p", "multinomial"])
def test_negative_binomial_and_multinomial_models(data, form):
    data = data.dropna()
    if form == "multinomial":
        model = smf.mnlogit("choice ~ x", data)
    elif form == "p":
        model = sm.NegativeBinomialP.from_formula("y ~ x", data, p=1.5)
    else:
        model = smf.negativebinomial("y ~ x", data, loglike_method=form, exposure=data.years)
    result = pickle.loads(pickle.dumps(estimate(model)))
    rough = model.fit(disp=0)
    peer = model.fit(np.ravel(rough.params, order="F"), method="newton", disp=0)
    assert_allclose(result.params, np.ravel(peer.params, order="F"), rtol=1e-4)
    variance = np.linalg.inv(-approx_hess(np.ravel(peer.params, order="F"), model.loglike))
    assert_allclose(result.standard_errors["laplace"], np.sqrt(np.diag(variance)), rtol=1e-3)
    assert_allclose(result.objective.losses(result.params.to_numpy()).sum(), -peer.llf)
    assert_allclose(result.predict(data.head()), peer.predict()[:5], rtol=1e-4)
    if form == "multinomial":
        assert result.names == ["1:Intercept", "1:x", "2:Intercept", "2:x"]


def test_counts_without_overdispersion_give_the_poisson_fit(data):
    data["y"] = np.random.default_rng(1).binomial(4, 0.5, 400)
    result = estimate(smf.negativebinomial("y ~ x", data))
    assert_allclose(result.params, [*smf.poisson("y ~ x", data).fit(disp=0).params, 0], atol=1e-3)

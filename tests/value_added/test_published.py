import numpy as np
import pytest
from scipy import stats

from quasibayes import empirical as eb


def test_eight_schools_against_bayesmeta(reference_data):
    schools = reference_data("eight_schools")
    flat = eb.value_added("y_rubin ~ 1", schools, "sigma_rubin", prior={"tau": (0, np.inf)})
    assert flat.tau == pytest.approx(6.585992, abs=1e-6)
    assert flat.params["Intercept"] == pytest.approx(8.092, abs=5e-4)
    prior = {"Intercept": stats.norm(0, 50), "tau": stats.halfcauchy(scale=25)}
    proper = eb.value_added("y_rubin ~ 1", schools, "sigma_rubin", prior=prior)
    assert proper.tau == pytest.approx(5.884511, abs=1e-6)
    assert proper.params["Intercept"] == pytest.approx(7.986, abs=5e-4)
    default = eb.value_added("y_rubin ~ 1", schools, "sigma_rubin")
    assert np.allclose(default.posterior, flat.posterior, atol=0.1)


def test_a_zero_estimate_is_exact_and_explained(reference_data):
    result = eb.value_added("y_rubin ~ 1", reference_data("eight_schools"), "sigma_rubin", "ml")
    assert result.tau == 0
    assert any("tau is estimated at zero" in note for note in result.summary().notes)


def test_bcg_vaccine_against_metafor(reference_data):
    trials = reference_data("bcg_vaccine").eval("se = var_log_rr ** 0.5")
    plain = eb.value_added("log_rr ~ 1", trials, method="reml")
    found = [plain.tau**2, plain.params["Intercept"], plain.bse["Intercept"]]
    assert found == pytest.approx([0.3132, -0.7145, 0.1798], abs=5e-5)
    full = eb.value_added("log_rr ~ ablat + year", trials, method="reml")
    found = [full.tau**2, full.params["ablat"], full.bse["ablat"]]
    assert found == pytest.approx([0.1108, -0.0280, 0.0102], abs=5e-5)


@pytest.mark.parametrize(
    ("m2", "kappa", "published"), [(4, np.inf, 7.216351), (4, 3, 4.619513), (25, 3, 11.883584)]
)
def test_critical_values_against_ebci(m2, kappa, published):
    assert eb.robust_critical_value(m2, kappa) == pytest.approx(published, abs=5e-7)


def test_critical_values_for_a_constant_bias():
    found = eb.robust_critical_value(np.array([0, 0.5, 1, 1.5, 2]) ** 2, kappa=1)
    assert found == pytest.approx([1.960, 2.181, 2.646, 3.145, 3.645], abs=5e-4)


def test_neighbourhood_effects_against_ebci(reference_data):
    zones = reference_data("chetty_hendren_cz")
    weights = 1 / zones["se25"] ** 2
    result = eb.robust_intervals("theta25 ~ stayer25", zones, "se25", weights=weights, alpha=0.1)
    assert list(result.params) == pytest.approx([-1.440752, 0.032447], abs=5e-7)
    assert result.mu2 == pytest.approx(0.006243867, abs=5e-10)
    assert result.kappa == pytest.approx(778.5337, abs=5e-5)
    assert result.intervals["half_length"].mean() == pytest.approx(0.1952409, abs=5e-8)


def test_shrinkage_predicts_next_years_maths_scores(reference_data):
    panel = reference_data("england_ks2_progress_panel").set_index("urn")
    later = panel.query("year == 2019")["maths"].dropna().rename("later")
    schools = (
        panel.query("year == 2018").dropna(subset=["maths", "maths_se"]).join(later, how="inner")
    )
    shrunk = eb.value_added("maths ~ 1", schools, "maths_se").posterior["mean"]
    assert len(schools) == 500
    assert np.mean((schools["maths"] - schools["later"]) ** 2) == pytest.approx(4.05, abs=0.005)
    assert np.mean((shrunk - schools["later"]) ** 2) == pytest.approx(3.25, abs=0.005)

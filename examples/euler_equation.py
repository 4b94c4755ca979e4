"""A consumption Euler equation by GMM, in a simulated lognormal economy.

E[discount x return x growth^(-aversion) - 1 | the past] = 0.
"""

import numpy as np
from scipy.signal import lfilter

import quasibayes as qb
from objectives import Moments

QUARTERS, DISCOUNT, AVERSION = 400, 0.99, 2.0

rng = np.random.default_rng(0)
growth = np.exp(0.005 + lfilter([1], [1, -0.6], rng.normal(0, 0.01, QUARTERS)))
surprise = np.exp(rng.normal(-(0.02**2) / 2, 0.02, QUARTERS))
returns = surprise * growth**AVERSION / DISCOUNT
instruments = np.column_stack([np.ones(QUARTERS - 1), growth[:-1], returns[:-1]])


def euler(theta, data):
    (discount, aversion), (growth, returns, instruments) = theta, data
    return (discount * returns * growth**-aversion - 1)[:, None] * instruments


data = growth[1:], returns[1:], instruments
result = qb.fit(Moments(euler, data, {"discount": 1.0, "aversion": 1.0}, lags=4), seed=0)
print(result.summary(), end="\n\n")
robust = result.robust_conf_set("aversion")
print("Stock-Wright 95% set for risk aversion:", np.round(robust, 2).tolist())
print(result.wald_test("aversion = 1"))
print(result.derive(lambda theta: {"annual discount factor": theta["discount"] ** 4}))

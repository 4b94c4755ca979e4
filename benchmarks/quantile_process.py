"""Nine deciles of the 401(k) data in one call, against six single default fits.

Set QUASIBAYES_REFERENCE_DATA to the folder that holds sipp_401k.csv.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import quasibayes as qb
from objectives import QuantileIV, QuantileProcess
from objectives.quantile_process import DECILES

FORMULA = (
    "assets ~ income + age + familysize + married + ira + pension + ownhome + educ"
    " + [p401k ~ e401k]"
)
SEEDS = range(3)


def seconds(work, *arguments):
    """The median over the seeds, on which the number of evaluations depends."""
    times = []
    for seed in SEEDS:
        started = time.perf_counter()
        work(seed, *arguments)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def run():
    data = pd.read_csv(Path(os.environ["QUASIBAYES_REFERENCE_DATA"]) / "sipp_401k.csv")

    def single(seed, tau):
        qb.fit(QuantileIV.from_formula(FORMULA, data, tau=tau), seed=seed, progress=False)

    def process(seed):
        QuantileProcess.from_formula(FORMULA, data).fit(seed=seed, progress=False)

    single(0, 0.5)  # imports
    ours, alone = seconds(process), {tau: seconds(single, tau) for tau in DECILES}
    return [
        {
            "work": "401(k) quantile process, nine deciles",
            "peer": "nine single fits",
            "ours_seconds": ours,
            "peer_seconds": sum(alone.values()),
            "target": 1.5,  # the least peer_seconds / ours_seconds
        }
    ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False))

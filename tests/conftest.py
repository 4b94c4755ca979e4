import os
from pathlib import Path

import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

threadpool_limits(1)  # pytest-xdist already fills the cores


@pytest.fixture(scope="session")
def reference_data():
    """Reader of the published data sets, which the project may not redistribute."""
    folder = os.environ.get("QUASIBAYES_REFERENCE_DATA")
    if not folder:
        pytest.skip("set QUASIBAYES_REFERENCE_DATA to the folder of reference data sets")
    return lambda name: pd.read_csv(next(Path(folder).glob(f"{name}.csv*")))

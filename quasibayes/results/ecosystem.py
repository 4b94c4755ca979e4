"""Results in the terms of statsmodels, maketables and ArviZ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.box import listed
from quasibayes.core.typing import Array

_WEAK = "Weakly identified"


@dataclass(frozen=True)
class ModelNames:
    """What statsmodels' ``summary_col`` reads from a result's ``model``."""

    endog_names: str
    exog_names: list[str]


class Tabulable:
    """Lets an estimate into statsmodels' ``summary_col`` and maketables' ``ETable``."""

    @property
    def model(self: Any) -> ModelNames:
        """The outcome's and the parameters' names, as statsmodels calls them."""
        description = self.describe()
        return ModelNames(description.facts.get("Outcome", description.title), self.names)

    @property
    def __maketables_coef_table__(self: Any) -> pd.DataFrame:
        ends = self.conf_int()
        columns = {"b": self.params, "se": self.bse, "t": self.tvalues, "p": self.pvalues}
        return pd.DataFrame(columns | {"ci95l": ends[0], "ci95u": ends[1]})

    @property
    def __maketables_depvar__(self) -> str:
        return self.model.endog_names

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", *[_WEAK] * bool(getattr(self, "flagged", None))]

    def __maketables_stat__(self: Any, key: str) -> float | str | None:
        return {"N": self.nobs, _WEAK: listed(self.flagged) or None}.get(key)


def to_arviz(names: list[str], chains: Array) -> Any:
    """The chains as a DataTree, or as InferenceData under ArviZ 0, the newest for Python 3.11."""
    import arviz

    convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
    labels = [name.replace("/", "\N{DIVISION SLASH}") for name in names]  # a slash marks a subtree
    return convert(dict(zip(labels, np.moveaxis(chains, 2, 0).copy(), strict=True)))

"""Empirical Bayes: samples, estimands, fitted priors, confidence intervals and value added.

The public names are listed in ``__init__.pyi``; each loads on first use.
"""

import ast as _ast
from importlib import import_module as _import_module
from pathlib import Path as _Path

# lazy_loader refuses a stub that names other packages, as this one does.
_MODULES = {
    name.name: "." * line.level + line.module
    for line in _ast.parse(_Path(__file__).with_suffix(".pyi").read_bytes()).body
    for name in line.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)

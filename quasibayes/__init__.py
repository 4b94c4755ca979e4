"""Quasi-Bayesian estimation, Bayes decisions and empirical Bayes.

The public names are listed in ``__init__.pyi``; each loads on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"

"""Priors: boxes, scipy.stats distributions, joint ones, and the data-scaled default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quasibayes.core.box import Box, check_names, read_interval
from quasibayes.core.typing import Array

_MAX_SAMPLING_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class _Factor:
    """A distribution over some of the parameters."""

    columns: list[int]
    distribution: Any

    def logpdf(self, thetas: Array) -> Array:
        values = thetas[:, self.columns[0]] if len(self.columns) == 1 else thetas[:, self.columns]
        return np.reshape(self.distribution.logpdf(values), len(thetas))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        if hasattr(self.distribution, "rvs"):
            return np.reshape(self.distribution.rvs(size=size, random_state=rng), (size, -1))
        return np.reshape(self.distribution.sample(size, rng=rng), (size, -1))


@dataclass(frozen=True, eq=False)
class Prior:
    """A product of distributions and flat boxes, cut to the objective's bounds.

    Attributes
    ----------
    names : list of str
    support : Box
    default : ndarray of bool
        Which parameters the user left to the default.
    labels : list of str
        Each parameter's distribution in words; empty for a flat box.
    """

    names: list[str]
    support: Box
    default: Array
    labels: list[str]
    factors: tuple[_Factor, ...] = ()

    @classmethod
    def read(cls, prior: Any, names: list[str], bounds: Box) -> "Prior":
        """Read a user's ``prior`` argument; :meth:`with_default` completes it."""
        if prior is not None and not isinstance(prior, Mapping):
            prior = {tuple(names): prior}
        low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
        default, labels, factors = np.ones(len(names), dtype=bool), [""] * len(names), []
        for key, entry in (prior or {}).items():
            group = list(key) if isinstance(key, tuple) else [key]
            check_names(group, names, "prior")
            columns = [names.index(name) for name in group]
            if not default[columns].all() or len(set(group)) < len(group):
                raise ValueError(f"prior names a parameter of {key!r} twice; give it one prior.")
            default[columns] = False
            if len(group) == 1 and isinstance(entry, tuple | list | np.ndarray):
                low[columns], high[columns] = _read_box(entry, group[0])
                continue
            factors.append(_read_factor(entry, columns, group))
            if hasattr(entry, "support"):
                low[columns], high[columns] = entry.support()
            for column in columns:
                labels[column] = _label(entry, joint=len(group) > 1)
        support = Box(low, high).intersect(bounds)
        support.check_not_empty(names, "prior")
        return cls(names, support, default, labels, tuple(factors))

    @classmethod
    def flat(cls, names: list[str], box: Box) -> "Prior":
        """The uniform prior on a box, which leaves its open sides to the default."""
        return cls(names, box, ~box.finite, [""] * len(names))

    def with_default(self, box: Box) -> "Prior":
        """Give each parameter that has no prior yet a flat one on its side of ``box``."""
        sides = Box(
            np.where(self.default, box.low, -np.inf), np.where(self.default, box.high, np.inf)
        )
        return replace(self, support=self.support.intersect(sides))

    def logpdf(self, thetas: Array) -> Array:
        """Log density, up to a constant, for each row of ``thetas``."""
        values = np.where(self.support.contains(thetas), 0.0, -np.inf)
        for factor in self.factors:
            with np.errstate(all="ignore"):
                values += factor.logpdf(thetas)
            values[~np.isfinite(values)] = -np.inf
        return values

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws, of shape (size, k)."""
        flat = np.array([not label for label in self.labels])
        low, high = self.support.low[flat], self.support.high[flat]
        kept = np.empty((0, len(self.names)))
        for _ in range(_MAX_SAMPLING_ROUNDS):
            draws = np.empty((size, len(self.names)))
            draws[:, flat] = rng.uniform(low, high, (size, flat.sum()))
            for factor in self.factors:
                draws[:, factor.columns] = factor.sample(size, rng)
            kept = np.concatenate([kept, draws[self.support.contains(draws)]])
            if len(kept) >= size:
                return kept[:size]
        raise ValueError(
            "The prior has almost no mass inside the objective's bounds; centre it inside them."
        )

    def precision(self, centre: Array, covariance: Array) -> Array:
        """Curvature of minus the log density across a posterior with these moments."""
        precision = np.zeros_like(covariance)
        for factor in self.factors:
            block = np.ix_(factor.columns, factor.columns)
            room = np.minimum(centre - self.support.low, self.support.high - centre)
            steps = np.minimum(np.sqrt(np.diag(covariance)), room / 4)[factor.columns]
            axes = np.eye(len(centre))[factor.columns] * steps[:, None]
            corners = [a * axes[:, None] + b * axes for a in (1, -1) for b in (1, -1)]
            values = factor.logpdf(centre + np.reshape(corners, (-1, len(centre))))
            both, first, second, neither = values.reshape(4, len(steps), len(steps))
            if np.isfinite(values).all():
                eigenvalues, vectors = np.linalg.eigh((first + second - both - neither) / 4)
                convex = vectors * eigenvalues.clip(min=0) @ vectors.T
                precision[block] = convex / np.outer(steps, steps)
        return precision

    def describe(self) -> list[str]:
        """Each parameter's prior in words."""
        lines = []
        for label, low, high, default in zip(
            self.labels, self.support.low, self.support.high, self.default, strict=True
        ):
            ends = f" on [{low:.6g}, {high:.6g}]" if np.isfinite([low, high]).any() else ""
            lines.append((label or "flat") + ends + (" (default)" if default else ""))
        return lines

    def __repr__(self) -> str:
        return f"Prior({dict(zip(self.names, self.describe(), strict=True))})"


def _read_box(entry: Any, name: str) -> tuple[float, float]:
    low, high = read_interval(entry, f"prior[{name!r}]")
    if not np.isfinite(high - low):
        raise ValueError(
            f"prior[{name!r}] is {entry!r}: a flat prior with an infinite end is improper. Give "
            "finite ends or a distribution, or pass the limit in the objective's bounds."
        )
    return low, high


def _read_factor(entry: Any, columns: list[int], group: Sequence[str]) -> _Factor:
    usable = hasattr(entry, "logpdf") and (hasattr(entry, "rvs") or hasattr(entry, "sample"))
    if not usable or callable(entry):  # scipy's unfrozen families are callable
        raise TypeError(
            f"The prior for {list(group)} is {entry!r}. Pass a mapping of name to (low, high) or "
            "to a frozen continuous distribution such as scipy.stats.norm(0, 1), or one joint "
            "distribution such as scipy.stats.multivariate_normal(mean, cov)."
        )
    factor = _Factor(columns, entry)
    try:
        draws = factor.sample(len(columns) + 2, np.random.default_rng(0))
        if draws.shape[1] != len(columns):
            raise ValueError(f"it has dimension {draws.shape[1]}")
        replace(factor, columns=list(range(len(columns)))).logpdf(draws)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"The prior for {list(group)} is no density in {len(columns)} dimension(s): {error}. "
            "Check its arguments, and give each parameter one dimension."
        ) from error
    return factor


def _label(distribution: Any, joint: bool) -> str:
    if hasattr(distribution, "kwds"):
        arguments = [f"{float(value):g}" for value in distribution.args]
        arguments += [f"{key}={float(value):g}" for key, value in distribution.kwds.items()]
        return f"{distribution.dist.name}({', '.join(arguments)})"
    if hasattr(distribution, "sample") and not joint:
        return str(distribution)
    return "joint " * joint + type(distribution).__name__.removesuffix("_frozen")

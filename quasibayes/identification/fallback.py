"""The intervals, p-values and notes that replace the usual ones for doubtful parameters."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc, chdtri

from quasibayes.core.typing import Array
from quasibayes.identification.paths import Paths
from quasibayes.identification.profiles import Statistic, describe_set
from quasibayes.identification.screen import REASONS
from quasibayes.inference.level_sets import Intervals, hull, hull_statistic
from quasibayes.search.differences import energy

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult

_KEPT_DRAWS = 200


def replace_intervals(
    result: "FitResult", statistic: Statistic, flags: dict[str, str], alpha: float
) -> dict[str, Any]:
    """Invert ``statistic`` for the flagged parameters. The answer holds only plain values.

    It has ``intervals`` and ``pvalues`` by name, ``notes``, and points of the confidence region:
    ``points``, and ``remote`` ones that stand for infinity.
    """
    axes, profiler = [result.names.index(name) for name in flags], statistic.profiler
    critical, notes = statistic.critical(alpha), _explain(result, flags, alpha)
    paths = statistic.paths(axes, critical)
    lowest = max(float(path.statistic.min()) for path in paths.values())
    # A model that is nearly rejected has a spuriously short set: keep the likelihood-ratio one.
    shift = max(lowest + float(chdtri(1, alpha)) - critical, 0.0) if statistic.df > 1 else 0.0
    shift = lowest if lowest > critical else shift
    if shift:
        paths = statistic.paths(axes, critical + shift)
    if lowest > critical:
        notes.append(
            f"The robust set is empty: the statistic is never below {lowest:.4g}, so the data "
            "reject the moment conditions. The intervals instead hold the values at which it is "
            f"within {critical:.4g} of that minimum."
        )
    intervals, pvalues = {}, {}
    for name, j in zip(flags, axes, strict=True):
        pieces = profiler.intervals(j, paths[j], critical + shift)
        kept, remarks = _meeting_prior(result, j, pieces)
        intervals[name], notes = list(hull(kept)), notes + remarks
        grid, values = paths[j].points[:, j], paths[j].statistic - shift
        for low, high in set(pieces) - set(kept):
            values = np.where((low <= grid) & (grid <= high), np.inf, values)
        pvalues[name] = float(chdtrc(statistic.df, max(hull_statistic(grid, values, 0.0), 0.0)))
    points = _region(statistic, paths, critical + shift)
    for name, j in zip(flags, axes, strict=True):
        points[:, j] = points[:, j].clip(intervals[name][0], intervals[name][1])
    horizon = 0.9 * profiler.offsets[-1] * profiler.guide.errors
    unbounded = np.array([np.isinf(intervals.get(name, 0)).any() for name in result.names])
    remote = ((np.abs(points - profiler.guide.centre) > horizon) & unbounded).any(axis=1)
    region = {"points": points[~remote].tolist(), "remote": points[remote].tolist()}
    return {"intervals": intervals, "pvalues": pvalues, "notes": notes, **region}


def _meeting_prior(result: "FitResult", j: int, pieces: Intervals) -> tuple[Intervals, list[str]]:
    """The pieces that meet a prior that the user stated, and what to say about them."""
    name, prior, kept, notes = result.names[j], result.prior, pieces, []
    if not prior.default[j]:
        low, high = prior.support.low[j], prior.support.high[j]
        kept = [piece for piece in pieces if piece[0] <= high and piece[1] >= low]
    if not kept:
        return pieces, [f"The set for {name} lies outside its prior, which the data reject."]
    if len(kept) < len(pieces):
        dropped = describe_set([piece for piece in pieces if piece not in kept])
        notes.append(f"The interval for {name} omits {dropped}, which its prior rules out.")
    if len(kept) > 1:
        detail = describe_set(kept) if len(kept) <= 3 else f"in {len(kept)} pieces"
        notes.append(f"The set for {name} is {detail}; its interval spans the gaps.")
    return kept, notes


def _region(statistic: Statistic, paths: Paths, critical: float) -> Array:
    """The profiles' points and the draws at which the statistic is at most ``critical``."""
    profiler = statistic.profiler
    draws = profiler.guide.draws[:: max(1, len(profiler.guide.draws) // _KEPT_DRAWS)]
    values = 2 * energy(profiler.slices.function(draws)) - profiler.floor
    on_paths = [path.points[path.statistic <= critical * (1 + 1e-4)] for path in paths.values()]
    return np.vstack([*on_paths, draws[values <= critical]])


def _explain(result: "FitResult", flags: dict[str, str], alpha: float) -> list[str]:
    sentences = [
        f"For {', '.join(names)}, {words}."
        for reason, words in REASONS.items()
        if (names := [name for name, found in flags.items() if found == reason])
    ]
    source = (
        "the identification-robust set (robust_conf_set)"
        if result.objective.kind == "moments"
        else "the profile quasi-likelihood-ratio set (profile)"
    )
    return [
        " ".join(["The usual intervals cannot be trusted here.", *sentences]),
        f"The {100 * (1 - alpha):g}% intervals and the p-values for {', '.join(flags)} were "
        f"replaced: each interval spans {source}, and an infinite end means that the data set no "
        "limit on that side. The mean and s.e. of these parameters may depend on the prior box; "
        "prior_sensitivity() shows how much.",
    ]

"""Checkpoints, as a journal of the objective's values.

A fit is a deterministic function of its seed and of those values. So the journal is all that a
checkpoint needs: resuming runs the fit again from the top, reading values until they run out.
"""

import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from quasibayes.core.archive import ArchiveError, read_archive, write_archive
from quasibayes.core.typing import Array

_WRITE_SECONDS = 1.0
_WRITE_SHARE = 0.05  # of the running time, at most
_FIRST_CHECKS = 6  # replayed calls that are checked against the objective; then every 2^n-th


class Journal:
    """The values that a fit has computed, kept in the file at ``path``.

    Parameters
    ----------
    path : path-like
    identity : dict
        JSON values that must equal those of the fit that wrote the file.
    entropy : int
        What seeds the fit.
    seeded : bool
        Whether the user chose the seed. If not, a resumed fit takes the file's ``entropy``.
    """

    def __init__(
        self, path: str | PathLike[str], identity: dict[str, Any], entropy: int, seeded: bool
    ) -> None:
        self._path, self._identity, self.entropy = Path(path), identity, entropy
        self._stored: dict[str, tuple[Array, Array]] = {}  # by method: theta's mark, the values
        self._parts: dict[str, list[tuple[Array, Array]]] = {}  # the same, with the new ones
        self._cursors: dict[str, int] = {}
        self._replays, self._unsaved, self._due = 0, False, 0.0
        if not self._path.exists():
            self._write()
            return
        meta, arrays = read_archive(path, "checkpoint")
        for key, value in identity.items():
            if meta["identity"].get(key) != value:
                raise self._refusal(f"its {key} is {meta['identity'].get(key)}, not {value}")
        if seeded and meta["entropy"] != entropy:
            raise self._refusal("its seed differs")
        self.entropy = meta["entropy"]
        self._stored = {m: (arrays[f"{m}.marks"], arrays[f"{m}.values"]) for m in meta["methods"]}
        self._parts = {method: [stored] for method, stored in self._stored.items()}

    def replay(self, method: str, thetas: Array, compute: Callable[[Array], Array]) -> list[Array]:
        """The stored values of the first rows of ``thetas``, some checked against ``compute``."""
        first = self._cursors.get(method, 0)
        rows = slice(first, first + len(thetas))
        marks, values = (part[rows] for part in self._stored.get(method, (thetas[:0], thetas[:0])))
        if len(marks) < len(thetas) and any(
            self._cursors.get(other, 0) < len(stored[0])
            for other, stored in self._stored.items()
            if other != method
        ):
            raise self._refusal("it followed another path, so the objective, data or prior differ")
        if not len(marks):
            return []
        self._cursors[method], self._replays = first + len(marks), self._replays + 1
        same = _agree(_marks(thetas[: len(marks)]), marks)
        if same and (self._replays <= _FIRST_CHECKS or self._replays.bit_count() == 1):
            same = _agree(compute(thetas[:1]), values[:1])
        if not same:
            raise self._refusal("its values differ, so the objective, data or prior do too")
        return [values]

    def record(self, method: str, thetas: Array, values: Array) -> None:
        """Add new values, and write the file if it is due."""
        self._parts.setdefault(method, []).append((_marks(thetas), values.copy()))
        self._unsaved = True
        if time.monotonic() >= self._due:
            self._write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._unsaved:
            self._write()

    def _write(self) -> None:
        started = time.monotonic()
        arrays: dict[str, Array] = {}
        for method, parts in self._parts.items():
            marks, values = map(np.concatenate, zip(*parts, strict=True))
            parts[:] = [(marks, values)]
            arrays |= {f"{method}.marks": marks, f"{method}.values": values}
        meta = {"identity": self._identity, "entropy": self.entropy, "methods": list(self._parts)}
        write_archive(self._path, "checkpoint", meta, arrays)
        self._unsaved, now = False, time.monotonic()
        self._due = now + max(_WRITE_SECONDS, (now - started) / _WRITE_SHARE)

    def _refusal(self, reason: str) -> ArchiveError:
        return ArchiveError(
            f"The checkpoint {self._path} belongs to another fit: {reason}. It is left as it "
            "was; choose another path, or restore that fit's settings and library version."
        )


def _marks(thetas: Array) -> Array:
    """One number for each theta, enough to notice that a replay has strayed."""
    return np.abs(thetas) @ np.sqrt(np.arange(2, thetas.shape[1] + 2))


def _agree(left: Array, right: Array) -> bool:
    return np.allclose(left, right, rtol=1e-9, atol=0, equal_nan=True)

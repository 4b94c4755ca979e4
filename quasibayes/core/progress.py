"""A progress bar that appears only on long work, in terminals and notebooks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from tqdm import tqdm

_DELAY_SECONDS = 2.0
_nested = ContextVar("nested", default=False)


@contextmanager
def nested_work() -> Iterator[None]:
    """Hide the bars of work that is one step of something with a bar of its own."""
    token = _nested.set(True)
    try:
        yield
    finally:
        _nested.reset(token)


class Progress:
    """A bar over stages of work whose lengths become known along the way."""

    def __init__(self, *, enabled: bool = True, unit: str = "evaluations") -> None:
        watched = (
            enabled and not _nested.get() and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        )
        self._bar = tqdm(unit=f" {unit}", delay=_DELAY_SECONDS, leave=False) if watched else None

    def stage(self, name: str, expected: int | None = None) -> None:
        """Name the work under way, with the number of units that it should take."""
        if self._bar is not None:
            self._bar.total = None if expected is None else self._bar.n + expected
            self._bar.set_description(name, refresh=False)

    def advance(self, count: int = 1) -> None:
        """Count finished units."""
        if self._bar is not None:
            self._bar.update(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

"""Tables and summaries that print as text and export to HTML, LaTeX and Markdown."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from .cells import Grid
from .formats import Format, Html, Markdown, Text
from .latex import Latex


class _Document(ABC):
    @abstractmethod
    def _write(self, output: Format) -> str: ...

    def to_html(self) -> str:
        """Return HTML, in which names stay text."""
        return self._write(Html())

    def to_latex(self) -> str:
        """Return LaTeX, which needs the booktabs package."""
        return self._write(Latex())

    def to_markdown(self) -> str:
        """Return Markdown with pipe tables."""
        return self._write(Markdown())

    def __repr__(self) -> str:
        return self._write(Text())

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True, eq=False, repr=False)
class Table(_Document):
    """One table of results.

    Parameters
    ----------
    frame : DataFrame
        The cells. Floats show four significant digits, and strings show as they are.
    title : str
    """

    frame: pd.DataFrame
    title: str = ""

    def to_frame(self) -> pd.DataFrame:
        """Return the cells, unrounded."""
        return self.frame.copy()

    def _grid(self) -> Grid:
        return Grid.from_frame(self.frame)

    def _write(self, output: Format) -> str:
        grid = output.grid(self._grid())
        gap = "\n\n" if isinstance(output, Markdown) else "\n"
        return output.title(self.title) + gap + grid if self.title else grid


@dataclass(frozen=True, eq=False, repr=False)
class Summary(_Document):
    """A report: a title, short facts, tables and notes.

    Parameters
    ----------
    title : str
    facts : mapping of str to str
        Short entries for the header, such as the number of observations.
    tables : sequence of Table
    notes : sequence of str
        Paragraphs for the foot.
    """

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return the cells of the first table, unrounded."""
        return self.tables[0].to_frame() if self.tables else pd.DataFrame()

    def _write(self, output: Format) -> str:
        blocks = [output.title(self.title)] if self.title else []
        if self.facts:
            blocks.append(output.facts({key: str(value) for key, value in self.facts.items()}))
        blocks += [table._write(output) for table in self.tables]
        return "\n\n".join([*blocks, *map(output.note, self.notes)])

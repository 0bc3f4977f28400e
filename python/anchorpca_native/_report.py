"""The table that `evaluate` returns."""

from dataclasses import dataclass
from html import escape
from typing import Any, ClassVar

from ._base.types import Array


class DomainTable:
    """The display and export of a dataclass with one array per column."""

    _formats: ClassVar[dict[str, str]]
    domain: Array

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, indexed by domain."""
        import pandas as pd

        return pd.DataFrame(self._get_columns()).set_index("domain")

    def __len__(self) -> int:
        return len(self.domain)

    def __repr__(self) -> str:
        lines = self._format_rows()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths, strict=True)) for line in lines)

    def _repr_html_(self) -> str:
        def format_row(cells: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        header, *lines = self._format_rows()
        body = "".join(format_row(line, "td") for line in lines)
        # The classes keep notebooks from typesetting a label that holds dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{format_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
        )

    def _get_columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def _format_rows(self) -> list[tuple[str, ...]]:
        columns = [
            [
                name,
                *(
                    format(v, self._formats[name]) if name in self._formats else _format_label(v)
                    for v in values
                ),
            ]
            for name, values in self._get_columns().items()
        ]
        return list(zip(*columns, strict=True))


@dataclass(frozen=True, repr=False, eq=False)
class DomainReport(DomainTable):
    """The fit of a subspace to each domain: one array per column, one entry per domain.

    Attributes
    ----------
    domain : ndarray
        The labels.
    rows : ndarray or None
        The counts; None for covariances that came without them.
    explained_variance_ratio : ndarray
        The fraction of the domain's variance that lies in the subspace.
    best_ratio : ndarray
        The largest fraction that any subspace of equal dimension explains in this domain.
    agreement : ndarray
        The mean squared cosine of the angles to that best subspace, from 0 to 1.
    shift_inside, shift_outside : ndarray
        How far the domain's mean lies from `mean_`, within the subspace and orthogonal to it, in
        scaled units if `scale=True`.
    largest_row_share : ndarray or None
        The largest fraction of the domain's variance in one row; None from moments or Dask.
    largest_row : ndarray or None
        The index of that row in its input matrix.
    """

    _formats: ClassVar = {
        "explained_variance_ratio": ".4f",
        "best_ratio": ".4f",
        "agreement": ".4f",
        "shift_inside": ".4g",
        "shift_outside": ".4g",
        "largest_row_share": ".4f",
    }

    domain: Array
    rows: Array | None
    explained_variance_ratio: Array
    best_ratio: Array
    agreement: Array
    shift_inside: Array
    shift_outside: Array
    largest_row_share: Array | None
    largest_row: Array | None


def _format_label(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else repr(text)

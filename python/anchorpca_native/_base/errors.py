"""Warning and error classes, and the translation of errors that the core raises."""

from collections.abc import Hashable, Sequence
from types import TracebackType

from .. import _core

IMPUTER_ADVICE = "Fill missing values with anchorpca_native.GaussianImputer first."


class SingleDomainWarning(UserWarning):
    """A multi-domain method was given one domain, as when `domains` is omitted."""


class LowRankWarning(UserWarning):
    """The data determine fewer directions than `n_components`."""


class OutlierWarning(UserWarning):
    """One row holds over half of the variance of its domain."""


class NonNumericError(ValueError, TypeError):
    """A container holds values that are not real numbers."""


def prefix_error(error: TypeError | ValueError, prefix: str) -> Exception:
    """Return an error of the same kind whose message starts with `prefix`."""
    kinds = (NonNumericError, TypeError, ValueError)
    return next(kind for kind in kinds if isinstance(error, kind))(f"{prefix}: {error}")


class InputErrorTranslator:
    """A context that replaces the indices in the core's errors by domain and column labels."""

    __slots__ = ("_column_labels", "_domain_labels", "_input_name")

    def __init__(
        self,
        column_labels: Sequence[Hashable] | None,
        domain_labels: Sequence[Hashable] | None = None,
        input_name: str = "X",
    ) -> None:
        self._column_labels = column_labels
        self._domain_labels = domain_labels
        self._input_name = input_name

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and isinstance(error, _core.InputFault):
            raise ValueError(self._format_message(error)) from None

    def _format_message(self, fault: _core.InputFault) -> str:
        subject = f"Input {self._input_name}"
        if self._domain_labels is not None and fault.group >= 0:
            subject = f"Domain {self._domain_labels[fault.group]!r}"
        location = [f"row {fault.row}"] if fault.row >= 0 else []
        if fault.column >= 0:
            labels = self._column_labels
            location.append(f"column {fault.column if labels is None else labels[fault.column]!r}")
        message = f"{subject} {fault}" + (f" ({', '.join(location)})." if location else ".")
        # Nulls reach the core as NaN.
        is_missing_value = self._input_name == "X" and str(fault) == "contains NaN"
        return f"{message} {IMPUTER_ADVICE}" if is_missing_value else message

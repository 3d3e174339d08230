"""The errors and warnings that users see, and the checks of arguments that raise them."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """A mistake in the data or the arguments. The message says what is wrong, where, and what to do.

    Examples:
        >>> import metabostat as ms
        >>> try:
        ...     ms.datasets.simulate_study(n_case=1)
        ... except ms.InputError as error:
        ...     print(error)
        n_case must be a whole number of at least 2; got 1.
    """


class MetabostatWarning(UserWarning):
    """Something about the data that a user should know, and that does not stop the analysis.

    Examples:
        >>> import warnings
        >>> import metabostat as ms
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", ms.MetabostatWarning)  # stop at the first doubt
        ...     study = ms.datasets.simulate_study(n_features=20)
    """


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of its choices."""
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise InputError(f"{name}={value!r} is not known. Use one of {', '.join(map(repr, choices))}.")


def check_count(name: str, value: object, minimum: int = 0) -> None:
    """Refuse a setting that is not a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")


def check_share(name: str, value: object, example: float) -> None:
    """Refuse a setting that is not a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as {example:g}; got {value!r}.")


def check_fdr(fdr: object) -> None:
    """Refuse a false discovery rate that is not a number between 0 and 1."""
    check_share("fdr", fdr, 0.05)

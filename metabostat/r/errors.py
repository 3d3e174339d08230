"""What R's absence, failures and warnings become in Python."""

from metabostat.core.errors import InputError, MetabostatWarning

INSTALL_R = (
    'Install R and rpy2 together with "conda install -c conda-forge r-base=4.5 rpy2", '
    'or install R 4.5 or newer and then run "pip install rpy2".'
)


class RUnavailableError(InputError):
    """R, rpy2 or an R package is missing or does not start. The message says what to install.

    Examples:
        >>> import metabostat as ms
        >>> try:
        ...     ms.r.require("noSuchPackage")
        ... except ms.r.RUnavailableError as error:
        ...     print(str(error).split(". ")[0])
        The R package "noSuchPackage" is not installed
    """


class RError(InputError):
    """R raised an error, quit or crashed. The next call works as usual.

    Examples:
        >>> import metabostat as ms
        >>> try:
        ...     ms.r.call("stop", "too few samples")
        ... except ms.r.RError as error:
        ...     print("too few samples" in str(error))
        True
    """


class RWarning(MetabostatWarning):
    """A warning raised by R.

    Examples:
        >>> import warnings
        >>> import metabostat as ms
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     logged = ms.r.call("log", -1.0)
        >>> caught[0].category.__name__
        'RWarning'
    """

"""What R's absence, failures and warnings become in Python."""

from metabostat.core.errors import InputError, MetabostatWarning

INSTALL_R = (
    'Install R and rpy2 together with "conda install -c conda-forge r-base=4.5 rpy2", '
    'or install R 4.5 or newer and then run "pip install rpy2".'
)


class RUnavailableError(InputError):
    """R, rpy2 or an R package is missing or does not start. The message says what to install."""


class RError(InputError):
    """R raised an error, quit or crashed. The next call works as usual."""


class RWarning(MetabostatWarning):
    """A warning raised by R."""

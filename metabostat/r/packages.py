"""Which R packages are there, and how to get the others."""

import re
from functools import cache

from metabostat.r import session
from metabostat.r.convert import ask, to_python
from metabostat.r.errors import RError, RUnavailableError

PURPOSES = {
    "penalized": "LASSO",
    "car": "Levene's test in the battery",
    "pls": "the cross-check of PLS, OPLS and structured PLS",
    "glmnet": "the multinomial LASSO",
    "lmerTest": "mixed models beyond nested intercepts",
    "emmeans": "the cross-check of marginal means",
    "survival": "the cross-check of Cox and conditional logistic models",
    "logistf": "the cross-check of Firth's estimates",
    "metafor": "the cross-check of meta_analyse",
    "jsonlite": "reference files written by Rscript",
    "ropls": 'engine="r" for PCA, PLS and OPLS',
}
OLDEST = {"ropls": (1, 28)}


def install_advice(package: str) -> str:
    """How to install an R package."""
    if package == "ropls":
        return (
            "Install version 1.28 or newer from Bioconductor, in R: "
            'install.packages("BiocManager"); BiocManager::install("ropls")'
        )
    if package == "SummarizedExperiment":
        return f'Install it from Bioconductor, in R: install.packages("BiocManager"); BiocManager::install("{package}")'
    return f'Install it with "conda install -c conda-forge r-{package.lower()}", or in R: install.packages("{package}")'


def installed_version(package: str, *, load: bool = False) -> str | None:
    """The version of an R package, or None if it is not installed. `load` also proves that it works."""
    return to_python(ask("package", [package, load], f"loading {package}"))


def about() -> dict:
    """R's version, home and libraries."""
    return to_python(ask("about", [], "describing itself"))


def require(package: str | None = None) -> None:
    """Make sure that R, and this R package if one is named, can be used.

    Returns:
        Nothing, if it can.

    Raises:
        RUnavailableError: It cannot. The message says what to install.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.require("penalized")
    """
    _require(package, session.settings())


@cache
def _require(package: str | None, _settings: tuple) -> None:
    if package is None:
        about()
        return
    try:
        version = installed_version(package, load=True)
    except RUnavailableError as error:
        raise RUnavailableError(f'{error} It also needs the R package "{package}". {install_advice(package)}') from None
    except RError as error:
        problem = f"is installed but does not load ({error})"
    else:
        if version is not None and tuple(map(int, re.findall(r"\d+", version))) >= OLDEST.get(package, ()):
            return
        problem = "is not installed" if version is None else f"is too old ({version})"
    raise RUnavailableError(f'The R package "{package}" {problem}. {install_advice(package)}')


def available(package: str | None = None) -> bool:
    """Whether R, and this R package if one is named, can be used. The answer is kept until `restart`.

    Returns:
        True or False. It never raises.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.available("noSuchPackage")
        False
    """
    return _available(package, session.settings())


@cache
def _available(package: str | None, settings: tuple) -> bool:
    if package is not None and not _available(None, settings):
        return False
    try:
        require(package)
    except (RUnavailableError, RError, OSError):
        return False
    return True


def versions() -> dict[str, str]:
    """The versions of R and of those packages used by metabostat that are installed. Empty without R.

    Returns:
        {name: version}, with R's own under "R".

    Examples:
        >>> import metabostat as ms
        >>> "penalized" in ms.r.versions()
        True
    """
    if not available():
        return {}
    found = {package: installed_version(package) for package in PURPOSES}
    return {"R": about()["version"]} | {package: version for package, version in found.items() if version}


def restart() -> None:
    """End R and forget what was found, as after installing a package. The next call starts a new R.

    Returns:
        Nothing.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.restart()
        >>> ms.r.call("sqrt", 9.0)
        3.0
    """
    session.stop()
    _require.cache_clear()
    _available.cache_clear()

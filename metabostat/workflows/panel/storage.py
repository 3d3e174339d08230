"""Open a panel that was saved."""

import json
import os

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.paths import user_path
from metabostat.workflows.panel.file_format import FORMAT, VERSION, model_from_dict
from metabostat.workflows.panel.result import LockedPanel


def load_panel(path: str | os.PathLike[str]) -> LockedPanel:
    """Open the file that `panel.save` wrote, or the folder of a panel's results. Nothing in it is run as code.

    Returns:
        A panel that predicts and evaluates exactly as the one that was saved.

    Raises:
        InputError: If the file is missing, is no panel, is damaged, or is of a later version.

    Examples:
        >>> import metabostat as ms, pathlib, tempfile
        >>> panel = ms.build_panel(ms.datasets.simulate_study(n_features=40), "group", n_repeats=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     loaded = ms.load_panel(panel.save(pathlib.Path(folder, "panel.json")))
        >>> loaded.features == panel.features
        True
    """
    file = user_path(path)
    file = file / "panel.json" if file.is_dir() else file
    try:
        stored = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f'"{file}" cannot be read: {error.strerror}. Name the file that panel.save wrote.') from error
    except ValueError as error:
        raise InputError(f'"{file}" is not a panel, since it is not JSON: {error}.') from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f'"{file}" is not a panel. Name the file that panel.save wrote.')
    if (version := stored.get("version")) != VERSION:
        raise InputError(
            f'"{file}" has format version {version}, and this metabostat reads version {VERSION}. '
            f"It was written by {stored.get('software', 'other software')}; install that."
        )
    try:
        summary = stored["summary"]
        return LockedPanel(
            model=model_from_dict(stored),
            performance=pd.DataFrame(summary["performance"]).set_index("measure").astype(float),
            curve=pd.DataFrame(summary["curve"]).set_index("size").astype(float),
            p=float("nan" if summary["p"] is None else summary["p"]),
            headline=tuple(summary["headline"]),
            decisions=tuple(summary["decisions"]),
            notes=(),
            settings=summary["settings"],
        )
    except (KeyError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f'"{file}" is damaged: {fault}. Use an unedited copy.') from error

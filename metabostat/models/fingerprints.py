"""Recognise a training sample under any name, from hashes of its values."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from metabostat.preprocess.normalise import natural_log

_PROFILE_SIZE = 8
_SHORTEST_PROFILE = 6
_DIGITS_BESIDE_AN_ID = 4
_TELLING_DIGITS = 10
"""Values with fewer digits in all could be another sample's by chance."""
_DECIMALS = range(2, 7)
"""Of the log ratios. The fewest survive the most rounding of a table."""
_CHANCE_MATCH = 1e-7
"""How often a new sample may have some training sample's profile."""


class Fingerprints(Struct, frozen=True, omit_defaults=True):
    """Each sample is hashed twice, so that either a targeted table or one in another unit gives it away.

    Attributes:
        exact: The features whose values are hashed as they are.
        profile: The features whose log ratios are hashed, to so many `decimals`.
    """

    exact: tuple[str, ...]
    profile: tuple[str, ...]
    hashes: frozenset[str] = frozenset()
    decimals: int = _DECIMALS[0]

    @staticmethod
    def learn(tables: Sequence[pd.DataFrame], scale: str, panel: pd.Index, controls: pd.Index) -> "Fingerprints":
        """`tables` are forms in which the training samples may come back, such as measured and corrected."""
        profile = [*controls, *panel][:_PROFILE_SIZE]
        decimals = _telling_decimals(_logs(tables[0][profile], scale))
        empty = Fingerprints(tuple(panel), tuple(profile) if decimals else (), decimals=decimals or _DECIMALS[0])
        hashes = {each for table in tables for own in empty._of(table, scale) for each in own}
        return replace(empty, hashes=frozenset(hashes))

    def recognised(self, table: pd.DataFrame, scale: str) -> pd.Index:
        """The rows that were training samples."""
        return table.index[[not self.hashes.isdisjoint(own) for own in self._of(table, scale)]]

    def _of(self, table: pd.DataFrame, scale: str) -> list[list[str]]:
        exact = map(_exact_text, table.index, table[list(self.exact)].to_numpy())
        profiles = (_profile_text(logs, self.decimals) for logs in _logs(table[list(self.profile)], scale))
        texts = zip(exact, profiles, strict=True)
        return [[sha256(text.encode()).hexdigest()[:16] for text in pair if text] for pair in texts]


def _logs(table: pd.DataFrame, scale: str) -> np.ndarray:
    return table.to_numpy() if scale == "unknown" else natural_log(table.to_numpy(), scale)


def _telling_decimals(logs: np.ndarray) -> int | None:
    """The fewest decimals at which two samples seldom share their log ratios; None if there are none.

    Two normal values with an SD of s fall in one cell of width h with the probability h / (2√π s). That holds along
    each principal axis of the ratios, whose SDs are small where the features rise and fall together, as lipids do.
    """
    if logs.shape[1] < _SHORTEST_PROFILE:
        return None
    covariance = pd.DataFrame(logs[:, 1:] - logs[:, :1]).cov().fillna(0)
    sds = np.sqrt(np.linalg.eigvalsh(covariance).clip(min=1e-30))
    for decimals in _DECIMALS:
        same_cell = np.minimum(10.0**-decimals / (2 * np.sqrt(np.pi) * sds), 1).prod()
        if len(logs) * same_cell <= _CHANCE_MATCH:
            return decimals
    return None


def _exact_text(sample: str, values: np.ndarray) -> str:
    seen = values[~np.isnan(values)]
    digits = max(4, -(-12 // max(len(seen), 1)))
    n_digits = sum(len(f"{abs(value):.{digits - 1}e}".partition("e")[0].replace(".", "").strip("0")) for value in seen)
    text = ",".join(f"{value:z.{digits - 1}e}" for value in values)
    if n_digits >= _TELLING_DIGITS:
        return text
    return f"{sample}:{text}" if n_digits >= _DIGITS_BESIDE_AN_ID else ""


def _profile_text(logs: np.ndarray, decimals: int) -> str:
    seen = logs[~np.isnan(logs)]
    if len(np.unique(seen)) < _SHORTEST_PROFILE:
        return ""
    return ",".join(f"{value:z.{decimals}f}" for value in logs - seen[0])

"""Recognise a training sample under any name, from hashes of its values."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pandas as pd

from metabostat.preprocess.normalise import natural_log

_PROFILE_SIZE = 8
_SHORTEST_PROFILE = 6
_DIGITS_BESIDE_AN_ID = 4
_TELLING_DIGITS = 10
"""Values with fewer digits in all could be another sample's by chance."""


@dataclass(frozen=True)
class Fingerprints:
    """Each sample is hashed twice, so that either a targeted table or one in another unit gives it away.

    Attributes:
        exact: The features whose values are hashed as they are.
        profile: The features whose ratios are hashed, coarsely.
    """

    exact: tuple[str, ...]
    profile: tuple[str, ...]
    hashes: frozenset[str] = frozenset()

    @staticmethod
    def learn(tables: Iterable[pd.DataFrame], scale: str, panel: pd.Index, controls: pd.Index) -> "Fingerprints":
        """`tables` are forms in which the training samples may come back, such as measured and corrected."""
        profile = tuple([*controls, *panel][:_PROFILE_SIZE])
        empty = Fingerprints(tuple(panel), profile if len(profile) >= _SHORTEST_PROFILE else ())
        hashes = {each for table in tables for own in empty._of(table, scale) for each in own}
        return Fingerprints(empty.exact, empty.profile, frozenset(hashes))

    def recognised(self, table: pd.DataFrame, scale: str) -> pd.Index:
        """The rows that were training samples."""
        return table.index[[not self.hashes.isdisjoint(own) for own in self._of(table, scale)]]

    def _of(self, table: pd.DataFrame, scale: str) -> list[list[str]]:
        exact, profile = (table[list(names)].to_numpy() for names in (self.exact, self.profile))
        logs = profile if scale == "unknown" else natural_log(profile, scale)
        texts = zip(map(_exact_text, table.index, exact), map(_profile_text, logs), strict=True)
        return [[sha256(text.encode()).hexdigest()[:16] for text in pair if text] for pair in texts]


def _exact_text(sample: str, values: np.ndarray) -> str:
    seen = values[~np.isnan(values)]
    digits = max(4, -(-12 // max(len(seen), 1)))
    n_digits = sum(len(f"{abs(value):.{digits - 1}e}".partition("e")[0].replace(".", "").strip("0")) for value in seen)
    text = ",".join(f"{value:z.{digits - 1}e}" for value in values)
    if n_digits >= _TELLING_DIGITS:
        return text
    return f"{sample}:{text}" if n_digits >= _DIGITS_BESIDE_AN_ID else ""


def _profile_text(logs: np.ndarray) -> str:
    seen = logs[~np.isnan(logs)]
    if len(np.unique(seen)) < _SHORTEST_PROFILE:
        return ""
    return ",".join(f"{value:z.2f}" for value in logs - seen[0])

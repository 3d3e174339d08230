"""What the benchmarks share: the test table, a clock, and the rows that they print."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.datasets.two_groups import correlated_noise


def two_groups(n_samples=150, n_features=650, gaps=0.0):
    """Correlated log2 features, 54% controls, with 15 markers shifted by 0.9 SD."""
    rng = np.random.default_rng(0)
    case = np.arange(n_samples) >= round(0.54 * n_samples)
    values = correlated_noise(n_samples, n_features, rng) + 0.9 * np.outer(case, np.arange(n_features) < 15)
    values = 14 + values * rng.uniform(0.4, 1.0, n_features)
    values[rng.random(values.shape) < gaps] = np.nan
    ids = [f"s{i:05d}" for i in range(n_samples)]
    table = pd.DataFrame(values, ids, [f"f{j:05d}" for j in range(n_features)])
    return ms.Study(table, pd.DataFrame({"case": case.astype(int)}, ids), intensity_scale="log2")


def best_time(function, repeats=3, clock=time.perf_counter):
    """The least time of a few calls, by default on the wall clock, and the result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def cpu_time(function, repeats=3):
    """The least CPU time of a few calls."""
    return best_time(function, repeats, time.process_time)[0]


@dataclass(frozen=True)
class Row:
    """A job's time and those of its peers by name, in seconds, measured in one run."""

    job: str
    ours: float
    peers: dict

    def cells(self):
        fastest, *others = sorted(self.peers, key=self.peers.get)
        slower = "; ".join(f"{peer}, {self.ratio(peer)}" for peer in others)
        return [self.job, seconds(self.ours), fastest, seconds(self.peers[fastest]), self.ratio(fastest), slower]

    def ratio(self, peer):
        ratio = self.peers[peer] / self.ours
        return f"{ratio:,.{int(ratio < 20)}f}×"


def seconds(value):
    if value < 1:
        return f"{value * 1000:.{int(value < 0.01)}f} ms"
    return f"{value:,.{int(value < 100)}f} s"


@dataclass(frozen=True)
class Cells:
    """A row of a table that has a `HEADER` of its own."""

    texts: tuple

    def cells(self):
        return list(self.texts)

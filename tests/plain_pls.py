"""Textbook PLS2 and a plain double cross-validation step, for tests to hold the fast engine against."""

import numpy as np


def pls_path(X, Y, new, count):
    """Predictions for 1 to `count` components, by deflating X and Y with each converged NIPALS weight."""
    new, predicted, path = new - X.mean(axis=0), np.tile(Y.mean(axis=0), (len(new), 1)), []
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    for _ in range(count):
        weight = np.linalg.svd(X.T @ Y, full_matrices=False)[0][:, 0]
        score = X @ weight
        loading, y_loading = X.T @ score / (score @ score), Y.T @ score / (score @ score)
        X, Y = X - np.outer(score, loading), Y - np.outer(score, y_loading)
        predicted = predicted + np.outer(new @ weight, y_loading)
        new = new - np.outer(new @ weight, loading)
        path.append(predicted)
    return np.array(path)


def decode(predicted, blocks):
    """The nearest code in each block, given as (columns of Y, levels × codes) pairs."""
    distances = (((predicted[..., None, columns] - codes) ** 2).sum(axis=-1) for columns, codes in blocks)
    return np.stack([distance.argmin(axis=-1) for distance in distances], axis=-1)


def inner_errors(X, Y, blocks, folds, count):
    """The wrong blocks per number of components, refitting without each fold."""
    held = [folds == fold for fold in np.unique(folds)]
    return sum((decode(pls_path(X[~h], Y[~h], X[h], count), blocks) != decode(Y[h], blocks)).sum((1, 2)) for h in held)

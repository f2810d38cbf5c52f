"""Finding mislabelled clips."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone

from .._base import Array
from ._verifier import LanguageVerifier


def find_label_issues(estimator: Any, X: Any, y: Any, *, groups: Any = None) -> dict[str, Array]:
    """Rank clips by how strongly models trained on other speakers contradict their labels.

    Parameters
    ----------
    estimator : pipeline, classifier or LanguageVerifier
        A clone of it is cross-fitted and calibrated, as by `LanguageVerifier.fit`.
    X : sequence of clips
        The corpus, or any other input that `estimator` takes.
    y : array-like of shape (n_clips,)
        The labels to check.
    groups : array-like of shape (n_clips,), optional
        The speakers, as for `LanguageVerifier.fit`.

    Returns
    -------
    table : dict of str to ndarray of shape (n_clips,)
        One row a clip, the likeliest error first: its `index` in `X`, its `label`, the
        `predicted_label`, and the `probability` that the clip's language is not its label, given
        the audio alone and equal priors. It is 1 for a label with too few clips for a model.

    Examples
    --------
    >>> from fishervoice import NearestTemplateClassifier
    >>> y = np.arange(60) % 3
    >>> X = 8 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(60, 3))
    >>> y[7] = 2
    >>> int(find_label_issues(NearestTemplateClassifier(), X, y)["index"][0])
    7
    """
    is_verifier = isinstance(estimator, LanguageVerifier)
    verifier = clone(estimator) if is_verifier else LanguageVerifier(estimator)
    _, annotations, log_likelihoods = verifier._fit(X, y, groups)
    codes = annotations.codes[: len(log_likelihoods)]
    labels = verifier._make_rule().labels
    # Without a model, a label is fitted by the back end to the very clips that it is to check.
    models = verifier.estimators_.values()
    modelled = {label for model in models for label in model.classes_.tolist()}
    unmodelled_columns = np.flatnonzero([label not in modelled for label in verifier.classes_])
    log_likelihoods[:, unmodelled_columns] = -np.inf
    log_posteriors = log_softmax(log_likelihoods[:, : len(labels)], axis=1)
    label_scores = log_posteriors[np.arange(len(codes)), codes]
    order = np.argsort(label_scores, kind="stable")
    return {
        "index": order,
        "label": labels[codes[order]],
        "predicted_label": labels[log_posteriors.argmax(axis=1)[order]],
        "probability": -np.expm1(label_scores[order]),
    }

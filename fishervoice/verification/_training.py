"""Fitting a verifier: the development set, then the subsystems, then the back ends."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from .._base import Array, find_indices
from ..calibration import COHORT_KEY, BackEnd
from ..execution import Buffer, ClipList
from ._cohort import fit_cohort
from ._cross_fitting import fit_subsystems
from ._development import build_development_set, check_annotations
from ._extra_scores import check_extra_scores
from ._subsystems import check_data, check_inputs, expand_inputs, get_subsystems

if TYPE_CHECKING:
    from ._verifier import LanguageVerifier


def fit_verifier(
    verifier: LanguageVerifier,
    X: Any,
    y: Any,
    groups: Any,
    conditions: Any = None,
    extra_scores: Any = None,
) -> tuple[Array, Array]:
    """Fit `verifier` in place, and return the clips' class indices and held-out log-likelihoods."""
    verifier._check_parameters()
    verifier._open_cache()
    subsystems = get_subsystems(verifier.estimator)
    input_groups = check_inputs(verifier.inputs, subsystems)
    if extra_scores is not None:
        subsystems = {
            name: model for name, model in subsystems.items() if name not in verifier.stand_ins
        }
    data = check_data(subsystems, X)
    if isinstance(data, ClipList):
        data = replace(data, buffer=Buffer(), cache=verifier._get_cache())
    annotations = check_annotations(data, y, groups, conditions, verifier.unknown_label)
    classes, n_clips = annotations.classes, len(annotations.codes)
    extras, extra_columns, extra_headers = check_extra_scores(extra_scores, n_clips, classes, {})

    seed = int(check_random_state(verifier.random_state).randint(2**31))
    development = build_development_set(
        data,
        annotations,
        np.random.default_rng(seed),
        cv=verifier.cv,
        fixed_durations=verifier.calibration == "per-language",
        n_jobs=verifier.n_jobs,
        description=verifier._get_description("Detecting speech"),
    )
    models, scores, embedded = fit_subsystems(
        subsystems,
        development,
        annotations,
        min_clips=verifier.min_clips,
        n_jobs=verifier.n_jobs,
        description=verifier._get_description("Training subsystems"),
    )
    columns = {name: find_indices(classes, model.classes_) for name, model in models.items()}
    is_open = verifier.unknown_label is not None
    if is_open and (cohort := fit_cohort(embedded, development, n_clips)):
        models[COHORT_KEY], scores[COHORT_KEY] = cohort
    verifier.classes_, verifier.estimators_ = classes, models

    inputs = expand_inputs(input_groups, columns)
    verifier.back_end_ = make_back_end(verifier, inputs, columns, seed)
    log_likelihoods = verifier.back_end_._fit(scores, development.trials)
    verifier.partner_columns_ = {name: item.tolist() for name, item in extra_columns.items()}
    verifier.partner_headers_, verifier.partner_back_end_ = extra_headers, None
    if extras:  # they have no rows for the excerpts
        inputs = [*inputs, *([name] for name in extras)]
        scores = {name: matrix[:n_clips] for name, matrix in scores.items()} | extras
        verifier.partner_back_end_ = make_back_end(verifier, inputs, columns | extra_columns, seed)
        verifier.partner_back_end_._fit(scores, development.trials.select_rows(slice(n_clips)))
    return annotations.codes, log_likelihoods[:n_clips]


def make_back_end(
    verifier: LanguageVerifier, inputs: list[list[str]], columns: dict[str, Array], seed: int
) -> BackEnd:
    """Return an unfitted back end with the verifier's settings."""
    return BackEnd(
        inputs,
        [columns[names[0]] for names in inputs],
        fusion=verifier.fusion,
        calibration=verifier.calibration,
        tnorm=verifier.tnorm,
        random_state=seed,
    )

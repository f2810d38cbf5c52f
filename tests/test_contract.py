"""What every public estimator promises, whatever it takes as input."""

import pickle
from copy import deepcopy
from functools import cache

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing, estimator_checks, get_tags
from sklearn.utils.validation import check_is_fitted

import fishervoice as fv
from fishervoice.calibration import CalibrationStep
from tests.fixtures import get_sample_arrays
from tests.neural.checkpoints import write_random_encoder
from tests.pretrained.simulation import draw_embeddings

# For each estimator: a small instance, and what it takes.
CASES = {
    "MFCCFeaturizer": (fv.MFCCFeaturizer(), "clips"),
    "UBMMapSupervector": (fv.UBMMapSupervector(4, max_frames=500), "frames"),
    "UBMStatistics": (fv.UBMStatistics(4, max_frames=500), "frames"),
    "MapSupervector": (fv.MapSupervector(), "statistics"),
    "SessionCompensator": (fv.SessionCompensator(2, n_iter=1), "statistics"),
    "IVectorExtractor": (fv.IVectorExtractor(3, n_iter=1), "statistics"),
    "DotScoringClassifier": (fv.DotScoringClassifier(), "statistics"),
    "TwoDFisherVoice": (fv.TwoDFisherVoice(), "matrices"),
    "NMFVoice": (fv.NMFVoice(), "matrices"),
    "NearestTemplateClassifier": (fv.NearestTemplateClassifier(), "matrices"),
    "LinearSVM": (fv.LinearSVM(), "matrices"),
    "CosineClassifier": (fv.CosineClassifier(), "matrices"),
    "HMMTokenizer": (fv.HMMTokenizer(8, max_clips=3), "clips"),
    "NGramVectorizer": (fv.NGramVectorizer(), "tokens"),
    "SpeechPipeline": (fv.make_pipeline(M=4).set_params(max_rows=16), "clips"),
    "LanguageVerifier": (fv.make_verifier(M=4).set_params(estimator__max_rows=16), "clips"),
    "PocketsphinxTokenizer": (fv.PocketsphinxTokenizer(), "few clips"),
    "WhisperEmbedding": (fv.WhisperEmbedding("openai/whisper-tiny"), "few clips"),
    "PretrainedEmbedding": (fv.PretrainedEmbedding("openai/whisper-base"), "few clips"),
    "PretrainedClassifier": (fv.PretrainedClassifier(), "embeddings"),
    "TransformersEmbedding": (fv.TransformersEmbedding(), "few clips"),
    "CTCTokenizer": (fv.CTCTokenizer(), "few clips"),
    "BackEnd": (fv.BackEnd([["a"]], [np.arange(4)]), "scores"),
    "LogisticFusion": (fv.LogisticFusion([np.arange(4)]), "scores"),
    "AnchorFusion": (fv.AnchorFusion(), "scores"),
    "DetectorCalibration": (fv.DetectorCalibration(), "scores"),
    "OpenSetCalibration": (fv.OpenSetCalibration(), "scores"),
    "ScaleCalibration": (fv.ScaleCalibration(), "scores"),
    "LanguageSelection": (fv.LanguageSelection(np.arange(3), [0, 2], [0, 0.6, 0, 0.4]), "scores"),
}
EXTRAS = {
    "PocketsphinxTokenizer": "pocketsphinx",
    "CTCTokenizer": "transformers",
    "TransformersEmbedding": "transformers",
}
SLOW = {*EXTRAS, "WhisperEmbedding", "PretrainedEmbedding"}
METHODS = "transform", "decision_function", "predict", "predict_proba", "llr"


@cache
def make_input(kind):
    """Return input of this kind, and its languages."""
    if kind == "embeddings":
        y = np.array(["de", "es", "xx"] * 2)
        return draw_embeddings(y), y
    if kind == "scores":
        rng, y = np.random.default_rng(0), np.arange(48) % 4
        scores = 2 * np.eye(4)[y] + rng.normal(size=(len(y), 4))
        return np.column_stack([scores, rng.uniform(1, 20, len(y))]), y
    clips, languages, _ = get_sample_arrays()
    rows = np.arange(0, 24, 8 if kind == "few clips" else 2)
    if kind.endswith("clips"):
        # Of unequal lengths, so that padding in a batch would show.
        X = [(clips[row][0][: 12000 - 150 * row], 8000) for row in rows]
    elif kind == "frames":
        X = list(fv.MFCCFeaturizer().fit_transform(make_input("clips")[0]))
    elif kind == "tokens":
        rng = np.random.default_rng(0)
        X = [rng.choice(list("abcde"), 10 + row).tolist() for row in rows]
    else:
        ubm = fv.UBMStatistics(4) if kind == "statistics" else fv.UBMMapSupervector(4)
        X = ubm.fit_transform(make_input("frames")[0])
    return X, languages[rows]


def as_rows(output):
    return [np.asarray(row) for row in (output.toarray() if issparse(output) else output)]


def call_method(model, name, X, *y):
    """Call a method; a calibration step takes the last column of `X` as its durations."""
    if not isinstance(model, CalibrationStep):
        return getattr(model, name)(X, *y)
    scores = {"a": X[:, :-1]} if isinstance(model, fv.BackEnd) else X[:, :-1]
    return getattr(model, name)(scores, *y, X[:, -1])


def compute_outputs(model, X):
    return {name: as_rows(call_method(model, name, X)) for name in METHODS if hasattr(model, name)}


def assert_same(actual, expected, *, rows=None, tolerance=0):
    """Compare outputs clip by clip; `tolerance` is a fraction of the largest value."""
    assert actual.keys() == expected.keys() != set()
    for method, values in expected.items():
        values = values if rows is None else _safe_indexing(values, rows)
        for first, second in zip(actual[method], values, strict=True):
            if second.dtype.kind == "f":
                assert_allclose(first, second, 0, tolerance * np.abs(second).max(), err_msg=method)
            else:
                assert_array_equal(first, second, err_msg=method)


class Case:
    """An estimator, its input, and a copy of it fitted on that."""

    def __init__(self, estimator, kind):
        self.estimator = estimator
        self.X, self.y = deepcopy(make_input(kind))
        self.input_hash = joblib.hash((self.X, self.y))
        self.fitted = call_method(clone(estimator), "fit", self.X, self.y)
        self.expected = compute_outputs(self.fitted, self.X)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES],
)
def case(request, tmp_path_factory):
    estimator, kind = CASES[request.param]
    if request.param in EXTRAS:
        pytest.importorskip(EXTRAS[request.param])
    if request.param == "CTCTokenizer":
        from tests.phonotactics.test_pretrained import save_phone_model

        save_phone_model(directory := tmp_path_factory.mktemp("checkpoint"), seed=0)
        estimator = clone(estimator).set_params(checkpoint=str(directory))
    if request.param == "TransformersEmbedding":
        directory = write_random_encoder(tmp_path_factory.mktemp("checkpoint"))
        estimator = clone(estimator).set_params(checkpoint=str(directory))
    return Case(estimator, kind)


def test_every_public_estimator_has_a_case():
    def list_subclasses(base):
        return {
            actual for child in base.__subclasses__() for actual in (child, *list_subclasses(child))
        }

    # Also those that only a subpackage exports.
    modules = [fv.audio, fv.datasets, fv.metrics, fv.verification]
    public = [getattr(m, name) for m in (fv, *modules) for name in getattr(m, "__all__", ())]
    estimators = {cls for cls in list_subclasses(BaseEstimator) if cls in public}
    estimators -= {fv.CohortCalibration, fv.ClipStage}  # without fit, and abstract
    assert {cls.__name__: cls for cls in estimators} == {
        name: type(estimator) for name, (estimator, _) in CASES.items()
    }


def test_a_clone_has_the_parameters_and_is_not_fitted(case):
    def describe_parameters(model):
        return {name: repr(value) for name, value in model.get_params().items()}

    check_is_fitted(case.fitted)
    copy = clone(case.fitted)
    assert (
        describe_parameters(copy)
        == describe_parameters(case.fitted)
        == describe_parameters(case.estimator)
    )
    if not get_tags(copy).requires_fit:
        return
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    for method in case.expected:
        with pytest.raises(NotFittedError):
            call_method(copy, method, case.X)


def test_a_pickle_gives_the_same_results(case):
    assert_same(compute_outputs(pickle.loads(pickle.dumps(case.fitted)), case.X), case.expected)


def test_input_is_left_untouched(case):
    assert joblib.hash((case.X, case.y)) == case.input_hash


def test_using_a_model_does_not_change_it(case):
    before = joblib.hash(case.fitted)
    compute_outputs(case.fitted, _safe_indexing(case.X, [2, 1]))
    assert joblib.hash(case.fitted) == before


def test_a_result_depends_on_neither_batch_nor_order(case):
    for rows in [1], np.arange(len(case.y))[::-1], [2, 0, 2]:
        actual = compute_outputs(case.fitted, _safe_indexing(case.X, rows))
        assert_same(actual, case.expected, rows=rows, tolerance=1e-4)


def test_the_same_seed_gives_the_same_model_even_after_another_fit(case):
    rows = np.flatnonzero(case.y != case.y[0])
    if isinstance(case.estimator, CalibrationStep):  # the columns fix the languages
        rows = np.arange(len(case.y) // 2)
    model = call_method(clone(case.estimator), "fit", _safe_indexing(case.X, rows), case.y[rows])
    before = joblib.hash(np.random.get_state())  # noqa: NPY002
    assert call_method(model, "fit", case.X, case.y) is model
    assert_same(compute_outputs(model, case.X), case.expected)
    assert joblib.hash(np.random.get_state()) == before  # noqa: NPY002


def test_fit_transform_equals_fit_then_transform(case):
    if "transform" in case.expected and not isinstance(case.estimator, CalibrationStep):
        actual = as_rows(clone(case.estimator).fit_transform(case.X, case.y))
        assert_same({"": actual}, {"": case.expected["transform"]}, tolerance=1e-4)
    else:
        assert not hasattr(case.estimator, "fit_transform")


# scikit-learn's checks make 2-D arrays, so they skip an estimator that takes none. These need no
# data, and are run on all.
DATA_FREE = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_set_params",
]
# Those that take vectors get every check. LinearSVM's are among its own tests.
ON_VECTORS = [
    fv.TwoDFisherVoice(),
    fv.NMFVoice(),
    fv.NMFVoice(solver="multiplicative"),
    fv.NearestTemplateClassifier(),
    fv.NearestTemplateClassifier("clips"),
    fv.LinearSVM(),
    fv.CosineClassifier(),
    fv.SpeechPipeline([("subspace", fv.TwoDFisherVoice()), ("classifier", fv.LinearSVM())]),
    fv.LanguageVerifier(fv.NearestTemplateClassifier()),
]
EXPECTED_FAILURES = {
    fv.SpeechPipeline: dict.fromkeys(
        ["check_estimators_overwrite_params"],
        "Like scikit-learn's Pipeline, it fits the estimators in `steps` in place.",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_scikit_learn_checks_that_need_no_data(name):
    for check in DATA_FREE:
        getattr(estimator_checks, check)(name, clone(CASES[name][0]))


@estimator_checks.parametrize_with_checks(
    ON_VECTORS, expected_failed_checks=lambda model: EXPECTED_FAILURES.get(type(model), {})
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)

"""The back end, on Gaussian vectors whose true likelihoods are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import Bunch

from fishervoice import (
    BackEnd,
    LanguageVerifier,
    LinearSVM,
    NearestTemplateClassifier,
    SpeechPipeline,
    TwoDFisherVoice,
)
from fishervoice.metrics import cavg, cllr, detection_llr, min_cllr
from fishervoice.verification import t_norm

PUBLISHED = {"fusion": "anchor-svm", "calibration": "per-language", "tnorm": True}


def make_template_verifier(**options):
    return LanguageVerifier(NearestTemplateClassifier(), **options)


def test_t_norm_equals_its_definition():
    scores = np.random.default_rng(0).normal(size=(5, 6))
    cohorts = [np.delete(scores, column, axis=1) for column in range(6)]
    expected = [(scores[:, i] - c.mean(axis=1)) / c.std(axis=1) for i, c in enumerate(cohorts)]
    np.testing.assert_allclose(t_norm(scores), np.transpose(expected))
    np.testing.assert_allclose(t_norm([[3, 1, 2]]), [[1.5, -1.5, 0]])
    assert np.isfinite(t_norm([[5, 1, 1, 1], [0, 0, 0, 0]])).all()


@pytest.mark.parametrize("n_languages", [2, 3, 6])
def test_llrs_approach_the_true_ones(draw_vectors, n_languages):
    test = draw_vectors([300] * n_languages)
    llr = make_template_verifier().fit(**draw_vectors([400] * n_languages)).llr(test.X)
    true = detection_llr(2 * test.X[:, :n_languages])
    assert llr.shape == true.shape
    assert np.polyfit(true.ravel(), llr.ravel(), 1) == pytest.approx([1, 0], abs=0.2)


@pytest.mark.parametrize("n_languages", [2, 5])
@pytest.mark.parametrize(
    "options",
    [{"tnorm": True}, {"fusion": "anchor-svm"}, {"calibration": "per-language"}, PUBLISHED],
    ids=str,
)
def test_every_back_end_is_calibrated(draw_vectors, n_languages, options):
    test = draw_vectors([400] * n_languages)
    llr = make_template_verifier(**options).fit(**draw_vectors([100] * n_languages)).llr(test.X)
    # T-norm over a few languages has heavy tails, which a straight line fits less well.
    tolerance = 0.08 if options.get("tnorm") else 0.05
    assert cllr(test.y, llr) < min(0.55, min_cllr(test.y, llr) + tolerance)


def test_unequal_amounts_do_not_shift_llrs(draw_vectors):
    test = draw_vectors([500] * 3)
    llr = LanguageVerifier(LinearSVM()).fit(**draw_vectors([60, 600, 600])).llr(test.X)
    accepted = (llr > 0).mean(axis=0)
    assert accepted == pytest.approx(accepted.mean(), abs=0.07)


def test_random_labels_give_no_confidence(draw_vectors):
    test = draw_vectors([200] * 4, lead=0)
    assert (
        0.98
        < cllr(test.y, make_template_verifier().fit(**draw_vectors([60] * 4, lead=0)).llr(test.X))
        < 1.05
    )


def test_few_clips_without_an_error_are_not_certainty(draw_vectors):
    llr = (
        make_template_verifier()
        .fit(**draw_vectors([3, 3], lead=20))
        .llr(draw_vectors([20, 20], lead=20).X)
    )
    assert 1 < np.abs(llr).min() < np.abs(llr).max() < 4


def test_known_speakers_do_not_make_it_overconfident(draw_vectors):
    train = draw_vectors([120] * 3, lead=0, speaker_std=3, per_speaker=15)
    test = draw_vectors([300] * 3, lead=0, speaker_std=3)

    def compute_cllr(groups):
        verifier = LanguageVerifier(KNeighborsClassifier()).fit(train.X, train.y, groups)
        return cllr(test.y, verifier.llr(test.X))

    assert compute_cllr(np.arange(360)) > 2  # what ignoring the speakers would cost
    assert compute_cllr(train.groups) < 1.3
    assert compute_cllr(None) < 1.3
    for form in pd.DataFrame, np.ndarray.tolist:
        verifier = LanguageVerifier(KNeighborsClassifier()).fit(form(train.X), train.y)
        assert cllr(test.y, verifier.llr(form(test.X))) == pytest.approx(compute_cllr(None))


def test_fusion_beats_its_subsystems_and_ignores_noise(draw_vectors):
    def make_column_reader(columns):
        return make_pipeline(FunctionTransformer(lambda X: X[:, columns]), LinearSVM())

    def append_columns(data):
        data.X = np.hstack([data.X, draw_vectors(np.bincount(data.y)).X])
        return data

    train, test = append_columns(draw_vectors([150] * 3)), append_columns(draw_vectors([400] * 3))
    subsystems = {
        "a": make_column_reader(slice(3)),
        "b": make_column_reader(slice(12, 15)),
        "noise": make_column_reader(slice(5, 9)),
    }
    costs = [
        cllr(test.y, LanguageVerifier(subsystem).fit(**train).llr(test.X))
        for subsystem in (subsystems["a"], subsystems["b"], list(subsystems.items()))
    ]
    assert costs[2] < 0.65 * min(costs[:2])
    grouped = LanguageVerifier(list(subsystems.items()), inputs=[("a", "b"), "noise"]).fit(**train)
    assert grouped.back_end_.inputs == [["a", "b"], ["noise"]]
    assert cllr(test.y, grouped.llr(test.X)) == pytest.approx(costs[2], abs=0.03)


@pytest.mark.parametrize("options", [{}, PUBLISHED], ids=["default", "published"])
def test_conditions_and_a_language_of_the_back_end_alone(draw_vectors, options):
    def draw_with_mixed_language(count):
        data = draw_vectors([count] * 5, lead=4)
        data.X[data.y == 4, :5] += [2.5, 2.5, 0, 0, -4]
        return data

    train, test = draw_with_mixed_language(80), draw_with_mixed_language(200)
    train = Bunch(**{name: column[: 4 * 80 + 28] for name, column in train.items()})
    conditions = np.where((train.y > 0) & (train.groups % 2 == 0), "telephone", "broadcast")
    verifier = make_template_verifier(**options, min_clips=30).fit(**train, conditions=conditions)
    languages = {name: model.classes_.tolist() for name, model in verifier.estimators_.items()}
    assert languages == {"estimator/broadcast": [0, 1, 2, 3], "estimator/telephone": [1, 2, 3]}
    is_correct = verifier.predict(test.X) == test.y
    assert is_correct.mean() > 0.85
    assert is_correct[test.y == 4].mean() > 0.6


def test_frozen_subsystem_with_a_development_list(draw_vectors):
    train, test = draw_vectors([100] * 4), draw_vectors([300] * 3)
    subsystem = LinearSVM().fit(train.X, train.y)
    before = subsystem.coef_.copy()
    verifier = LanguageVerifier(FrozenEstimator(subsystem)).fit(**draw_vectors([100] * 3))
    np.testing.assert_array_equal(subsystem.coef_, before)
    assert verifier.classes_.tolist() == [0, 1, 2]
    llr = verifier.llr(test.X)
    assert cllr(test.y, llr) < min(0.5, min_cllr(test.y, llr) + 0.05)


@pytest.mark.parametrize(
    "form",
    [
        lambda scores: scores[:, :3],
        lambda scores: [scores[:, :3], scores[:, 3:8]],
        lambda scores: {"partner": scores[:, 4::-1]},
        lambda scores: pd.DataFrame(scores[:, [2, 0, 1]], columns=[2, 0, 1]),
    ],
    ids=["matrix", "list", "other columns", "table"],
)
def test_a_partners_scores_help(draw_vectors, form):
    train, test = draw_vectors([150] * 3, lead=0.5), draw_vectors([300] * 3, lead=0.5)
    partner = form(draw_vectors([300] * 3, lead=3).X)
    verifier = make_template_verifier().fit(
        **train, extra_scores=form(draw_vectors([150] * 3, lead=3).X)
    )
    assert np.mean(verifier.predict(test.X, extra_scores=partner) == test.y) > 0.92
    with pytest.raises(ValueError, match="extra_scores must have the same matrices"):
        verifier.llr(test.X)
    with pytest.raises(ValueError, match="900 rows, but there are 5 clips"):
        verifier.llr(test.X[:5], extra_scores=partner)


@pytest.mark.parametrize("examples", [0, 100])
def test_open_set(draw_vectors, examples):
    train, test = draw_vectors([100] * 6 + [examples], lead=5), draw_vectors([100] * 8, lead=5)
    train.y[train.y == 6] = -1
    verifier = make_template_verifier(unknown_label=-1).fit(**train)
    assert verifier.classes_.tolist() == list(range(6))
    predictions = verifier.predict(test.X)
    assert np.mean(predictions[test.y == 7] == -1) > 0.7
    assert np.mean(predictions[:600] == test.y[:600]) > 0.95
    assert verifier.predict_proba(test.X)[test.y == 7].sum(axis=1).mean() < 0.4
    open_cost = cavg(test.y, verifier.llr(test.X), range(6))
    closed = verifier.set_params(unknown_label=None)
    assert open_cost < 0.7 * cavg(test.y, closed.llr(test.X), range(6))
    assert -1 not in closed.predict(test.X)
    assert "other" in closed.set_params(unknown_label="other").predict(test.X).tolist()
    assert 0 in closed.predict(test.X).tolist()


def test_decisions_follow_from_the_log_likelihoods(draw_vectors):
    verifier, X = make_template_verifier().fit(**draw_vectors([60] * 4)), draw_vectors([30] * 4).X
    scores, priors = verifier.decision_function(X), np.array([5, 1, 1, 3])
    llr = verifier.llr(X)
    np.testing.assert_allclose(llr, detection_llr(scores), atol=1e-9)
    np.testing.assert_allclose(verifier.pair_llr(X, 2, 0), scores[:, 2] - scores[:, 0])
    by_name = dict(enumerate(priors))
    np.testing.assert_allclose(verifier.llr(X, priors=by_name), detection_llr(scores, priors))
    posteriors = softmax(scores + np.log(priors), axis=1)
    np.testing.assert_allclose(verifier.predict_proba(X, priors=priors), posteriors)
    np.testing.assert_array_equal(verifier.predict(X, priors=priors), posteriors.argmax(axis=1))

    expected = np.where(scores[:, 1] > scores[:, 3], 1, 3)
    np.testing.assert_array_equal(verifier.predict(X, candidates=[1, 3]), expected)
    np.testing.assert_array_equal(verifier.verify(X, 1, candidates=[1, 3]), expected == 1)
    assert not verifier.verify(X, 0, candidates=[1, 3]).any()

    np.testing.assert_array_equal(verifier.verify(X, 2), llr[:, 2] > 0)
    strict = verifier.verify(X, 2, target_prior=0.2, false_alarm_cost=6, miss_cost=3)
    np.testing.assert_array_equal(strict, llr[:, 2] > np.log(8))
    claims = np.arange(120) % 4
    np.testing.assert_array_equal(verifier.verify(X, claims), llr[range(120), claims] > 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v, X: v.verify(X, "gl"), "'gl' is not among"),
        (lambda v, X: v.verify(X, None), "None is not among"),
        (lambda v, X: v.verify(X, np.array(7)), "7 is not among"),
        (lambda v, X: v.llr(X, priors=["a", "b", "c"]), "one number for each"),
        (lambda v, X: v.verify(X, [0, 1]), "but 2 claimed"),
        (lambda v, X: v.verify(X, 0, target_prior=1), "target_prior"),
        (lambda v, X: v.llr(X, priors={0: 0.9}), r"priors lacks \[1, 2\]"),
        (lambda v, X: v.llr(X, priors=[1, -1, 1]), "not negative"),
        (lambda v, X: v.llr(X, candidates=[]), "leave some language"),
        (lambda v, X: v.llr(X, extra_scores=X), "extra_scores"),
        (lambda v, X: v.segment("call.wav"), "takes audio"),
    ],
)
def test_bad_arguments_raise(draw_vectors, call, message):
    train = draw_vectors([10] * 3)
    with pytest.raises(ValueError, match=message):
        call(make_template_verifier().fit(**train), train.X)


def test_a_tables_default_column_numbers_are_not_languages(draw_vectors):
    train, partner = draw_vectors([30] * 3), draw_vectors([30] * 3).X[:, :3]
    verifier = make_template_verifier().fit(
        train.X, train.y + 1, extra_scores=pd.DataFrame(partner)
    )
    assert list(verifier.partner_columns_.values()) == [[0, 1, 2]]


@pytest.mark.parametrize("per_speaker", [20, 40], ids=["one each", "one in all"])
def test_published_back_end_on_a_development_list_of_few_speakers(draw_vectors, per_speaker):
    train, test = draw_vectors([100] * 2), draw_vectors([200] * 2)
    verifier = LanguageVerifier(FrozenEstimator(LinearSVM().fit(train.X, train.y)), **PUBLISHED)
    verifier.fit(**draw_vectors([20] * 2, per_speaker=per_speaker))
    assert cllr(test.y, verifier.llr(test.X)) < 0.6


def test_an_error_in_a_fold_says_how_many_clips_it_had(draw_vectors):
    with pytest.raises(ValueError, match="training on 16 of 24 clips"):
        LanguageVerifier(KNeighborsClassifier(20)).fit(**draw_vectors([12] * 2))


def test_vectors_follow_scikit_learns_conventions(draw_vectors):
    train = draw_vectors([10] * 2)

    class OnlyAnArray:
        def __array__(self, dtype=None, copy=None):
            return train.X

    assert not hasattr(make_template_verifier(), "n_features_in_")
    verifier = make_template_verifier().fit(**train)
    assert verifier.n_features_in_ == 12
    np.testing.assert_array_equal(verifier.llr(OnlyAnArray()), verifier.llr(train.X))


def test_a_nested_pipeline_leaks_no_labels_across_folds():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(660, 100)), np.arange(660) % 3
    steps = [("subspace", TwoDFisherVoice()), ("classifier", NearestTemplateClassifier())]
    nested = SpeechPipeline([("inner", SpeechPipeline(steps[:1])), steps[1]])
    flat_llr, nested_llr = (
        LanguageVerifier(model).fit(X[:60], y[:60]).llr(X[60:])
        for model in (SpeechPipeline(steps), nested)
    )
    np.testing.assert_allclose(nested_llr, flat_llr)
    assert cllr(y[60:], nested_llr) < 1.1


def test_the_steps_before_a_frozen_classifier_are_fitted(draw_vectors):
    train, test = draw_vectors([100] * 3), draw_vectors([100] * 3)
    classifier = LinearSVM().fit(StandardScaler().fit_transform(train.X), train.y)
    verifier = LanguageVerifier(make_pipeline(StandardScaler(), FrozenEstimator(classifier)))
    assert verifier.fit(**draw_vectors([50] * 3)).score(test.X, test.y) > 0.75


def test_named_partner_columns_are_matched_or_raise(draw_vectors):
    train, partner = draw_vectors([30] * 2), draw_vectors([30] * 2).X[:, :2]
    languages = np.array(["de", "en"])[train.y]

    def fit_and_score(scores):
        verifier = make_template_verifier().fit(train.X, languages, extra_scores=scores)
        return verifier.llr(train.X, extra_scores=scores)

    swapped = pd.DataFrame(partner[:, ::-1], columns=["EN", " DE"])
    np.testing.assert_allclose(fit_and_score(swapped), fit_and_score(partner), atol=1e-6)
    for columns in ["eng", "deu"], ["en", "EN"]:
        with pytest.raises(ValueError, match="do not name each of"):
            fit_and_score(pd.DataFrame(partner, columns=columns))


def test_partner_columns_that_are_no_languages_keep_their_order_from_fit(draw_vectors):
    train = draw_vectors([30] * 2)
    table = pd.DataFrame(draw_vectors([30] * 2).X[:, :3], columns=["p_en", "p_de", "p_fr"])
    verifier = make_template_verifier().fit(**train, extra_scores=table)
    expected = verifier.llr(train.X, extra_scores=table)
    np.testing.assert_array_equal(verifier.llr(train.X, extra_scores=table.iloc[:, ::-1]), expected)
    with pytest.raises(ValueError, match="had the columns"):
        verifier.llr(train.X, extra_scores=table.rename(columns={"p_fr": "p_it"}))


def test_a_misspelt_unknown_label_raises(draw_vectors):
    train = draw_vectors([10] * 3)
    with pytest.raises(ValueError, match="y has 'Other', but unknown_label='other'"):
        make_template_verifier(unknown_label="other").fit(
            train.X, np.array(["de", "en", "Other"])[train.y]
        )


def test_a_language_with_one_speaker_gets_a_model_and_calibrated_scores(draw_vectors):
    train = draw_vectors([100] * 4 + [20], lead=4, speaker_std=0.7, per_speaker=20)
    test = draw_vectors([200] * 5, lead=4, speaker_std=0.7)
    verifier = make_template_verifier().fit(**train)
    assert verifier.estimators_["estimator"].classes_.tolist() == list(range(5))
    assert np.mean(verifier.predict(test.X[test.y == 4]) == 4) > 0.85
    llr = verifier.llr(test.X)
    assert cllr(test.y, llr) < min_cllr(test.y, llr) + 0.07


@pytest.mark.parametrize("lead", [0, 0.7, 1.5, 3])
@pytest.mark.parametrize("n_languages", [2, 4, 10])
def test_rejecting_is_never_less_accurate_than_not_rejecting(draw_vectors, lead, n_languages):
    verifier = make_template_verifier(unknown_label=-1)
    verifier.fit(**draw_vectors([60] * n_languages, lead=lead))
    test = draw_vectors([2000 // n_languages] * n_languages + [500], lead=lead)
    test.y[test.y == n_languages] = -1
    open_accuracy = verifier.score(test.X, test.y)
    assert open_accuracy > verifier.set_params(unknown_label=None).score(test.X, test.y) - 0.005


@pytest.mark.parametrize("options", [{}, PUBLISHED], ids=["default", "published"])
def test_the_back_end_and_its_steps_are_estimators(draw_vectors, options):
    data, durations = draw_vectors([40] * 3, lead=3), np.linspace(1, 20, 120)
    scores = {"a": data.X[:, :3]}
    back_end = BackEnd([["a"]], [np.arange(3)], **options).fit(scores, data.y, durations)
    expected = back_end.transform(scores, durations)
    assert np.mean(expected[:, :3].argmax(axis=1) == data.y) > 0.8
    for copy in (
        pickle.loads(pickle.dumps(back_end)),
        clone(back_end).fit(scores, data.y, durations),
    ):
        np.testing.assert_array_equal(copy.transform(scores, durations), expected)
    for step in back_end.steps_:
        output = clone(step).fit(scores["a"], data.y, durations).transform(scores["a"], durations)
        assert np.mean(output[:, :3].argmax(axis=1) == data.y) > 0.8


@pytest.mark.parametrize("options", [{}, PUBLISHED], ids=["default", "published"])
def test_confidence_falls_below_the_shortest_trial(draw_vectors, options):
    data, durations = draw_vectors([200] * 4, lead=3), np.resize([2.0, 20.0], 800)
    # As with cosines, short speech gives small scores, which need a large weight.
    scores = {"a": data.X[:, :4] * durations[:, None]}
    back_end = BackEnd([["a"]], [np.arange(4)], **options).fit(scores, data.y, durations)
    short_scores = {"a": scores["a"][::2]}
    confidences = [
        softmax(back_end.transform(short_scores, np.full(400, seconds))[:, :4], 1).max(1).mean()
        for seconds in (2, 1, 0.3, 0)
    ]
    assert confidences == sorted(confidences, reverse=True)
    assert confidences[2] < confidences[0] - 0.2

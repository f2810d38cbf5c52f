"""The verifier as an estimator, on synthetic speech."""

import pickle
import shutil
from unittest import mock

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import FeatureUnion

import fishervoice as fv
from fishervoice.calibration import assign_folds
from fishervoice.execution import check_clips
from fishervoice.metrics import cavg, cllr
from fishervoice.verification import _verifier
from tests.fixtures import count_decodings, get_sample_arrays, get_sample_files
from tests.neural.checkpoints import write_random_whisper


def spy_on(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def test_unseen_speakers_are_verified(verifier, sample):
    X, y = sample.test.X, sample.test.y
    assert cllr(y, verifier.llr(X), verifier.classes_) < 0.25
    assert np.mean(verifier.verify(X, "fi") == (y == "fi")) > 0.9
    assert fv.cavg_scorer(verifier, X, y) == -cavg(y, verifier.llr(X), verifier.classes_)


def test_short_clips_get_less_confidence(verifier, sample):
    short = [(samples[2000:8000], rate) for samples, rate in sample.test.X]
    assert np.abs(verifier.llr(short)).mean() < 0.6 * np.abs(verifier.llr(sample.test.X)).mean()
    assert cllr(sample.test.y, verifier.llr(short), verifier.classes_) < 1


def test_nonspeech_gets_no_language(verifier, sample):
    rng, times = np.random.default_rng(0), np.arange(40000) / 8000
    notes = np.repeat(220 * 2 ** (rng.integers(24, size=16) / 12), 2500)
    sounds = [
        rng.normal(size=40000),
        rng.normal(size=40000).cumsum() * (1.1 + np.sin(times * 9)),
        np.sin(2 * np.pi * 425 * times) * (times % 1 < 0.5),
        sum(np.sin(2 * np.pi * harmonic * notes * times) / harmonic for harmonic in (1, 2, 3)),
    ]
    clips = [(sound, 8000) for sound in sounds]
    for clip in clips:
        with pytest.raises(fv.NoSpeechError, match="Clip 0"):
            verifier.llr([clip])
    with mock.patch.object(verifier, "unknown_label", "none of these"):
        clips.append((np.zeros(8000), 8000))
        assert set(verifier.predict(clips)) == {"none of these"}
        assert verifier.llr(clips).max() < -10
        assert verifier.predict_proba(clips).max() < 1e-6
        assert verifier.predict([clips[0], sample.test.X[0]])[1] == sample.test.y[0]
        with pytest.raises(fv.UnreadableAudioError, match="Clip 1"):
            verifier.predict([clips[0], b"not audio"])


def test_speech_in_noise_is_still_speech(verifier, sample):
    rng = np.random.default_rng(0)
    noisy = [(x + rng.normal(0, x.std() / 2, len(x)), rate) for x, rate in sample.test.X[::3]]
    assert (verifier.llr(noisy).max(axis=1) > 0).all()


def test_unsupervised_work_is_done_once():
    paths, languages, speakers = get_sample_files()
    first = fv.make_pipeline(M=8)
    second = clone(first).set_params(subspace="passthrough", classifier=fv.LinearSVM())
    verifier = fv.LanguageVerifier([("a", first), ("b", second)])
    with count_decodings() as read, spy_on(fv.UBMMapSupervector, "fit") as fit:
        verifier.fit(paths, languages, speakers)
    assert (read.call_count, fit.call_count) == (len(paths), 1)
    with (
        count_decodings() as read,
        spy_on(fv.UBMMapSupervector, "get_frame_function") as transform,
    ):
        verifier.llr(paths)
    assert (read.call_count, transform.call_count) == (len(paths), 1)
    assert not hasattr(first["ubm"], "means_")


def test_subsystems_equal_plain_fits():
    X, y, groups = get_sample_arrays()
    verifier = fv.make_verifier(M=8).fit(X, y, groups)
    plain = fv.make_pipeline(M=8).fit(X, y)
    scores = verifier.estimators_["estimator"].decision_function(X)
    np.testing.assert_allclose(scores, plain.decision_function(X), rtol=1e-4, atol=1e-4)


def test_no_model_scores_a_speaker_that_it_learned():
    leaks = []

    class LeakRecorder(RidgeClassifier):
        def fit(self, X, y):
            self.speakers_ = set(X[:, 0])
            return super().fit(X, y)

        def decision_function(self, X):
            leaks.append((len(X), len(self.speakers_ & set(X[:, 0]))))
            return super().decision_function(X)

    speakers = np.arange(120) // 4
    X = np.column_stack([speakers, np.random.default_rng(0).normal(size=120)])
    fv.LanguageVerifier(LeakRecorder()).fit(X, np.arange(120) % 3, speakers)
    # The calls on all 120 rows only compare the models' scales.
    assert [call for call in leaks if call[0] < 120] == [(40, 0)] * 3


def test_folds_are_even_and_keep_speakers_whole():
    rng = np.random.default_rng(0)
    speakers = rng.integers(200, size=1000)
    languages = np.where(speakers < 2, 4, speakers % 4)
    folds = assign_folds(speakers, languages, 3, rng)
    assert all(len(set(folds[speakers == speaker])) == 1 for speaker in set(speakers))
    assert len(set(folds[languages == 4])) == 2
    assert all(np.ptp(np.bincount(folds[languages == code])) < 6 for code in range(4))


def test_speakers_come_from_the_clips():
    X, y, groups = get_sample_arrays()
    named = [fv.Clip(clip, speaker=speaker) for clip, speaker in zip(X, groups, strict=True)]
    verifier = fv.make_verifier(M=4)
    expected = clone(verifier).fit(X, y, groups).llr(X)
    np.testing.assert_array_equal(verifier.fit(named, y).llr(X), expected)
    assert not np.allclose(verifier.fit(X, y).llr(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize("routing", [False, True])
def test_grid_search(routing):
    X, y, groups = get_sample_arrays()
    grid = {"estimator__ubm__M": [2, 4]}
    verifier = fv.make_verifier().set_params(estimator__max_rows=0)
    search = GridSearchCV(verifier, grid, cv=GroupKFold(2), scoring=fv.cavg_scorer)
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        spy_on(_verifier, "check_annotations") as read,
    ):
        search.fit(X, y, groups=groups)
    assert (read.call_args.args[2] is not None) == routing
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_estimator_.estimators_["estimator"]["ubm"].M in (2, 4)


def test_named_pipelines_are_parameters():
    verifier = fv.make_verifier(["fishervoice", "ivector"])
    verifier.set_params(ivector__ubm__M=4, fishervoice=fv.make_pipeline(e1=0.5), cv=4)
    params = clone(verifier).get_params()
    assert (params["ivector__ubm__M"], params["fishervoice__subspace__e1"]) == (4, 0.5)
    assert params["cv"] == 4


class RelocatableSVM(fv.LinearSVM):
    runtime_parameters = (*fv.LinearSVM.runtime_parameters, "device")

    def __init__(self, C=1.0, *, verbose=False, device="cpu"):
        super().__init__(C, verbose=verbose)
        self.device = device


@pytest.mark.parametrize("prefix", ["", "inner__svm__"])
@pytest.mark.parametrize("name", ["estimator", "named"])
def test_only_runtime_parameters_apply_to_fitted_subsystems(draw_vectors, name, prefix):
    model = RelocatableSVM()
    if prefix:
        model = fv.SpeechPipeline([("inner", fv.SpeechPipeline([("svm", model)]))])
    subsystems = model if name == "estimator" else [(name, model), ("other", RelocatableSVM(2))]
    verifier = fv.LanguageVerifier(subsystems)
    verifier.fit(**draw_vectors([12] * 2), conditions=["near", "far"] * 12)
    changes = {"device": "cuda", "verbose": True, "C": 5}
    verifier.set_params(**{f"{name}__{prefix}{key}": value for key, value in changes.items()})
    for condition in "near", "far":
        actual = verifier.estimators_.pop(f"{name}/{condition}").get_params()
        assert [actual[prefix + key] for key in changes] == ["cuda", True, 1]
    assert all(other.device == "cpu" for other in verifier.estimators_.values())


def test_a_saved_verifier_finds_moved_weights(tmp_path):
    X, y, groups = (column[:12] for column in get_sample_arrays())
    (original := tmp_path / "original").mkdir()
    verifier = fv.make_verifier("whisper")
    verifier.set_params(estimator__embedding__checkpoint=write_random_whisper(original))
    expected = verifier.fit(X, y, groups).llr(X[:2])
    loaded = pickle.loads(pickle.dumps(verifier))
    moved = shutil.copytree(original, tmp_path / "moved")
    loaded.set_params(estimator__embedding__checkpoint=moved)
    assert loaded.estimators_["estimator"]["embedding"].checkpoint == moved
    np.testing.assert_array_equal(loaded.llr(X[:2]), expected)


@pytest.mark.slow
def test_a_pretrained_language_cannot_be_the_unknown_label():
    with pytest.raises(ValueError, match="unknown_label='en' is also in languages"):
        fv.load_pretrained("base", unknown_label="en")


def test_from_fitted_gives_every_attribute_and_the_same_results(draw_vectors):
    data, template = draw_vectors([10] * 3), fv.LanguageVerifier(fv.LinearSVM(), unknown_label=-1)
    fitted = clone(template).fit(**data)
    parts = fitted.estimators_, fitted.classes_, fitted.back_end_
    built = fv.LanguageVerifier.from_fitted(template, *parts)
    assert vars(built).keys() == vars(fitted).keys()
    assert not hasattr(template, "classes_")
    np.testing.assert_array_equal(built.llr(data.X), fitted.llr(data.X))


@pytest.mark.slow
def test_a_frozen_pipeline_beside_a_trained_one(verifier, sample):
    frozen = FrozenEstimator(verifier.estimators_["estimator"])
    fused = fv.LanguageVerifier([("old", frozen), ("new", fv.make_pipeline(M=4))])
    fused.fit(**sample.test)
    assert fused.estimators_["old"] is frozen
    assert fused.score(sample.train.X, sample.train.y) > 0.9


@pytest.mark.slow
def test_published_calibrators_follow_duration(sample):
    X, y, groups = sample.train.values()
    long = [(np.concatenate([X[row][0], X[row + 1][0]] * 2), 8000) for row in range(0, len(X), 2)]
    verifier = fv.make_verifier(M=16).set_params(calibration="per-language", estimator__max_rows=0)
    coef = verifier.fit(long, y[::2], groups[::2]).back_end_.steps_[1].coef_
    assert coef.shape == (3, 4, 2)
    assert not np.allclose(coef[0], coef[1])


def test_atvs_systems_have_the_papers_subsystems():
    def get_inputs(system, **options):
        return fv.make_verifier(system, **options).inputs

    ten = [fv.HMMTokenizer(random_state=seed) for seed in range(10)]
    assert [len(get_inputs(f"atvs{n}", tokenizers=ten)) for n in (4, 2, 1)] == [13, 15, 11]
    subsystems = fv.make_verifier("atvs4", tokenizers=ten).estimator
    assert [subsystem["tokenizer"].random_state for _, subsystem in subsystems] == list(range(10))
    published = fv.make_verifier("atvs3", published=True)
    assert (published.fusion, published.estimator["ubm"].M) == ("anchor-svm", 1024)


@pytest.mark.slow
def test_given_scores_replace_the_partners_stand_ins():
    X, y, groups = get_sample_arrays()
    verifier = fv.make_verifier("atvs1", M=4, tokenizers=[fv.HMMTokenizer(8)])
    verifier.set_params(**{name: 0 for name in verifier.get_params() if name.endswith("max_rows")})
    assert len(clone(verifier).fit(X, y, groups).estimators_) == 9
    scores = np.random.default_rng(0).normal(size=(len(X), 4))
    verifier.fit(X, y, groups, extra_scores=scores)
    assert list(verifier.estimators_) == ["phones1", "dot-scoring", "supervector-svm"]
    assert verifier.llr(X, extra_scores=scores).shape == scores.shape
    assert verifier.segment(X[0])[0].language in y


@pytest.mark.parametrize(
    ("build", "fit", "message"),
    [
        (lambda: fv.make_verifier("atvs5"), {}, "system must be one of"),
        (lambda: fv.make_verifier(fv.make_pipeline()), {}, r"LanguageVerifier\(pipeline\)"),
        (lambda: fv.make_verifier("atvs4", M=8), {}, "no option M"),
        (lambda: fv.make_verifier(tokenizers=[]), {}, "no option tokenizers"),
        (lambda: fv.make_verifier(["ivector"] * 2), {}, "different names"),
        (lambda: fv.make_verifier(e1=60), {}, "e1 == 60"),
        (lambda: fv.LanguageVerifier("ivector"), {}, "use make_verifier"),
        (lambda: fv.LanguageVerifier({"a": fv.make_pipeline()}), {}, r"list of \(name, pipeline"),
        (lambda: fv.make_verifier().set_params(inputs=["x"]), {}, "inputs must use"),
        (fv.make_verifier, {"groups": [1, 2]}, "groups needs one value for each of the 24"),
        (lambda: fv.make_verifier(M=2).set_params(min_clips=7), {}, "min_clips=7"),
        (fv.make_verifier, {"conditions": ["a"] * 23 + [None]}, "Clip 23 has no condition"),
        (fv.make_verifier, {"extra_scores": np.full((24, 4), np.nan)}, "NaN"),
    ],
)
def test_bad_parameters_raise(build, fit, message):
    with pytest.raises(ValueError, match=message):
        build().fit(*get_sample_arrays()[:2], **fit)


def test_errors_name_the_clip(verifier, sample):
    with pytest.raises(fv.NoSpeechError, match=r"Clip 2 .*silent"):
        verifier.llr([*sample.test.X[:2], (np.zeros(8000), 8000)])


def test_a_tokenizer_error_in_a_late_batch_has_the_callers_index():
    X, y, groups = get_sample_arrays()
    verifier = fv.make_verifier("phone-svm")
    verifier.set_params(estimator__tokenizer=fv.HMMTokenizer(4, max_clips=4), estimator__max_rows=0)
    clips = [X[0]] * 520 + [(np.zeros(8000), 8000)]
    with pytest.raises(fv.NoSpeechError, match="Clip 520 "):
        verifier.fit(X, y, groups).llr(clips)


def test_a_refit_that_raises_keeps_the_old_verifier():
    X, y, groups = get_sample_arrays()
    verifier = fv.make_verifier(M=2).set_params(estimator__max_rows=0).fit(X, y, groups)
    expected = verifier.llr(X[:3])
    with pytest.raises(fv.NoSpeechError):
        verifier.fit([*X[:12], (np.zeros(8000), 8000)], y[:13])
    np.testing.assert_array_equal(verifier.llr(X[:3]), expected)


@pytest.mark.parametrize("step", ["mfcc", "ubm"])
def test_an_overridden_transform_is_called(step):
    model = fv.make_pipeline(M=4).set_params(max_rows=0)

    class Negating(type(model[step])):
        def transform(self, X):
            return [-row for row in super().transform(X)]

    X, y, groups = get_sample_arrays()
    model.set_params(**{step: Negating(**model[step].get_params())})
    verifier = fv.LanguageVerifier(model).fit(X, y, groups)
    scores = verifier.estimators_["estimator"].decision_function(X)
    actual = verifier._make_scorer().score_clips(check_clips(X)).scores["estimator"]
    np.testing.assert_allclose(actual, scores, atol=1e-4)


def test_a_subclass_with_the_same_name_is_not_shared_with_its_base(draw_vectors):
    subclass = type("TwoDFisherVoice", (fv.TwoDFisherVoice,), {})
    subsystems = [
        (name, fv.SpeechPipeline([("subspace", stage()), ("classifier", fv.LinearSVM())]))
        for name, stage in [("base", fv.TwoDFisherVoice), ("derived", subclass)]
    ]
    verifier = fv.LanguageVerifier(subsystems).fit(**draw_vectors([12] * 3))
    assert type(verifier.estimators_["derived"]["subspace"]) is subclass


def test_speakers_come_from_the_clips_behind_a_foreign_step():
    X, y, groups = get_sample_arrays()
    union = FeatureUnion(
        [("first", fv.make_pipeline(M=4)[:2].set_params(ubm__flatten=True, max_rows=0))]
    )
    verifier = fv.LanguageVerifier(
        fv.SpeechPipeline([("union", union), ("last", RidgeClassifier())])
    )
    clips = [fv.Clip(clip, speaker=speaker) for clip, speaker in zip(X, groups, strict=True)]
    expected = clone(verifier).fit(clips, y, groups).llr(clips)
    np.testing.assert_array_equal(verifier.fit(clips, y).llr(clips), expected)

"""SpeechPipeline's variants, and the UVigo recipes among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fishervoice import (
    MFCCFeaturizer,
    NearestTemplateClassifier,
    NMFVoice,
    SpeechPipeline,
    TwoDFisherVoice,
    UBMMapSupervector,
    make_pipeline,
)
from fishervoice.audio import Augmentation, load, simulate_telephone
from fishervoice.datasets import load_sample
from fishervoice.pipeline import flatten_steps, replace_steps, split_pipeline, unfreeze
from tests.fixtures import (
    RATE,
    count_decodings,
    get_sample_arrays,
    get_sample_files,
    get_small_model,
    load_speech,
    score_magnitude,
)


class Spy(DummyClassifier):
    """A last step that keeps what it was fitted on."""

    def fit(self, X, y, sample_weight=None):
        self.frames_, self.y_, self.weights_ = X, y, sample_weight
        return super().fit(X, y)


def make_spy_pipeline(**settings):
    return SpeechPipeline(
        [("mfcc", MFCCFeaturizer(detect_speech=False)), ("spy", Spy())], **settings
    )


def test_each_clip_is_followed_by_its_variants_with_its_label_and_weight():
    clips, languages, _ = get_sample_arrays()
    weights = pd.Series(np.arange(24), index=np.arange(24)[::-1])
    model = make_spy_pipeline(speeds=(0.5, 1.5)).fit(
        clips, list(languages), spy__sample_weight=weights
    )
    spy = model["spy"]
    assert_array_equal(spy.y_, languages.repeat(4))
    assert_array_equal(spy.weights_, np.arange(24).repeat(4))
    assert [len(frames) for frames in spy.frames_[4:8]] == [149, 299, 99, 149]
    assert_array_equal(spy.frames_[4], model["mfcc"].transform(clips)[1])
    assert len(model.predict(clips)) == 24


def test_routed_metadata_follows_the_variants():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_spy_pipeline()
        model["spy"].set_fit_request(sample_weight=True)
        model.fit(*get_sample_arrays()[:2], sample_weight=np.arange(24))
    assert_array_equal(model["spy"].weights_, np.arange(24).repeat(4))


@pytest.mark.parametrize(("max_rows", "rows"), [(0, 24), (24, 24), (60, 60), (1000, 96)])
def test_a_large_corpus_gets_fewer_variants_and_loses_no_clip(max_rows, rows):
    spy = make_spy_pipeline(max_rows=max_rows).fit(*get_sample_arrays()[:2])["spy"]
    variants = spy.frames_.clips.variants
    assert len(variants) == rows
    assert [
        variant.origin for variant in variants if variant.augmentation == Augmentation()
    ] == list(range(24))
    assert_array_equal(spy.y_, get_sample_arrays()[1][spy.frames_.clips.origins])


def test_the_telephone_variant_has_the_telephone_band():
    noise = np.random.default_rng(0).normal(size=RATE).astype(np.float32)
    power = np.abs(np.fft.rfft(simulate_telephone(noise, RATE))) ** 2
    assert max(power[:150].mean(), power[3900:].mean()) < 1e-3 * power[400:3200].mean()


def test_a_clip_and_its_variants_are_decoded_once():
    with count_decodings() as read:
        make_pipeline(M=4).fit(*get_sample_arrays()[:2])
    assert read.call_count == 24


def test_variants_are_made_after_the_split_and_never_scored():
    clips, languages, speakers = get_sample_arrays()

    def count_clips(model, X, y):
        sources = {
            variant.clip.source.get_digest() for variant in model["spy"].frames_.clips.variants
        }
        return 1000 * len(sources) + len(model.predict(X))

    scores = cross_val_score(
        make_spy_pipeline(),
        clips,
        languages,
        groups=speakers,
        cv=GroupKFold(3),
        scoring=count_clips,
    )
    assert scores.tolist() == [16_008] * 3


def test_fit_transform_and_fit_predict_return_the_original_rows():
    clips, languages, _ = get_sample_arrays()
    front = clone(get_small_model())[:3]
    assert_allclose(front.fit_transform(clips, languages), front.transform(clips), atol=1e-4)
    assert_array_equal(front["ubm"].means_, get_small_model()["ubm"].means_)
    assert_array_equal(front[:1].fit_transform(clips)[5], front["mfcc"].transform(clips)[5])
    grouping = SpeechPipeline([*front.steps, ("groups", KMeans(3, random_state=0))])
    assert_array_equal(grouping.fit_predict(clips, languages), grouping.predict(clips))


def test_slices_keep_the_parameters_and_chain_to_the_whole():
    model = make_pipeline().set_params(speeds=(0.9,), telephone=False, max_rows=7)
    part = clone(model[:2])
    assert (part.speeds, part.telephone, part.max_rows) == ((0.9,), False, 7)
    clips, model = get_sample_arrays()[0], get_small_model()
    for cut in 1, 2, 3:
        scores = model[cut:].decision_function(model[:cut].transform(clips))
        assert_array_equal(scores, model.decision_function(clips))


def test_steps_that_take_no_clips_get_no_variants():
    clips, languages, _ = get_sample_arrays()
    tail = SpeechPipeline([("subspace", TwoDFisherVoice()), ("spy", Spy())])
    assert len(tail.fit(get_small_model()[:2].transform(clips), languages)["spy"].y_) == 24


def test_a_slice_nested_in_another_pipeline_sees_the_variants_once():
    clips, languages, _ = get_sample_arrays()
    whole = clone(get_small_model())
    nested = SpeechPipeline([("front", whole[:2]), ("back", whole[2:])], noise=whole.noise)
    nested.fit(clips, languages)
    assert_array_equal(nested.decision_function(clips), get_small_model().decision_function(clips))


@pytest.mark.parametrize(
    ("system", "subspace"), [("fishervoice", TwoDFisherVoice), ("nmfvoice", NMFVoice)]
)
def test_a_plain_pipeline_of_its_stages_is_the_recipe_without_variants(system, subspace):
    clips, languages, _ = get_sample_arrays()
    plain = Pipeline(make_pipeline(system).steps).fit(clips, languages)
    expected_types = [MFCCFeaturizer, UBMMapSupervector, subspace, NearestTemplateClassifier]
    assert list(map(type, plain)) == expected_types
    recipe = make_pipeline(system).set_params(max_rows=0).fit(clips, languages)
    assert_array_equal(plain.decision_function(clips), recipe.decision_function(clips))


def test_frozen_stages_are_not_trained_again_and_feed_any_estimator():
    clips, languages, _ = get_sample_arrays()
    trained = get_small_model()["ubm"]
    outside = UBMMapSupervector.from_parameters(
        trained.weights_, trained.means_, trained.variances_, flatten=True
    )
    model = make_pipeline().set_params(
        mfcc=FrozenEstimator(get_small_model()["mfcc"]),
        ubm=FrozenEstimator(outside),
        subspace="passthrough",
        classifier=RidgeClassifier(),
    )
    fitted = clone(model).fit(clips[::2], languages[::2])
    assert_array_equal(fitted["ubm"].means_, trained.means_)
    assert fitted.score(clips[::2], languages[::2]) == 1


@pytest.mark.parametrize(
    ("system", "grid"),
    [
        ("fishervoice", {"ubm__M": [3, 6]}),
        ("fishervoice", {"subspace__e1": [0.3, 1.0], "subspace__e2": [0.3, 1.0]}),
        ("nmfvoice", {"subspace__R": np.array([2, 8])}),
        (
            "fishervoice",
            [
                {"subspace": [TwoDFisherVoice()], "subspace__e2": [0.5]},
                {"subspace": [NMFVoice()], "subspace__R": [4]},
            ],
        ),
    ],
)
def test_grid_search(system, grid):
    clips, languages, speakers = get_sample_arrays()

    model = make_pipeline(system, M=4).set_params(max_rows=20)
    search = GridSearchCV(
        model, grid, cv=GroupKFold(2), scoring=score_magnitude, error_score="raise"
    )
    scores = search.fit(clips, languages, groups=speakers).cv_results_["mean_test_score"]
    assert len(set(scores)) == len(scores)
    best = clone(model).set_params(**search.best_params_).fit(clips, languages)
    assert_array_equal(search.decision_function(clips), best.decision_function(clips))


@pytest.mark.parametrize(
    ("system", "published", "expected"),
    [
        ("fishervoice", "clean", {"ubm__M": 64, "subspace__e1": 1.0, "subspace__e2": 0.5}),
        ("fishervoice", "noisy", {"ubm__M": 64, "subspace__e1": 0.6, "subspace__e2": 0.8}),
        ("nmfvoice", "clean", {"ubm__M": 32, "subspace__R": 50}),
        ("nmfvoice", "noisy", {"ubm__M": 32, "subspace__R": 100}),
    ],
)
def test_published_settings_and_one_override(system, published, expected):
    shared = {"mfcc__convention": "htk", "ubm__relevance": 16, "classifier__templates": "clips"}
    for M in None, 5:
        actual = make_pipeline(system, published=published, M=M).get_params()
        for name, value in (shared | expected | ({"ubm__M": M} if M else {})).items():
            assert actual[name] == value


@pytest.mark.parametrize("system", ["fishervoice", "nmfvoice"])
def test_the_published_systems_find_a_training_clip_again(system):
    paths, languages, _ = get_sample_files()
    size = {"R": 4} if system == "nmfvoice" else {}
    model = make_pipeline(system, published="clean", M=4, **size).fit(paths[::3], languages[::3])
    assert model["mfcc"].analysis_rate_ == RATE
    assert model.predict([(load_speech(0), RATE), paths[21]]).tolist() == ["de", "fi"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"subspace__e1": 60}, "e1 == 60"),
        ({"ubm__M": 2.5}, "M must be"),
        ({"ubm__n_jobs": 0}, "n_jobs"),
        ({"ubm__m_norm": "no"}, "m_norm='no'"),
        ({"classifier__n_nuisance": -1}, "n_nuisance == -1"),
        ({"mfcc__memory": 3}, "memory=3"),
        ({"speeds": 1.1}, "speeds=1.1"),
        ({"speeds": [110]}, "speeds == 110"),
        ({"max_rows": None}, "max_rows must be"),
    ],
)
def test_a_bad_parameter_is_named_before_any_decoding(settings, cause):
    with count_decodings() as read, pytest.raises((TypeError, ValueError), match=cause):
        make_pipeline().set_params(**settings).fit(*get_sample_arrays()[:2])
    assert not read.called


@pytest.mark.parametrize(
    ("languages", "cause"),
    [
        (["gl"] * 3, "at least two languages"),
        (["cs", "Cs", "cs"], "Clip 1 has the label 'Cs', and other clips have 'cs'"),
        (["de ", "de", "de"], "Clip 0 has the label 'de '"),
        (["gl", "pt"], "inconsistent numbers"),
        (["gl", "pt", np.nan], "Clip 2 has no language"),
        (["gl", None, "pt"], "Clip 1 has no language"),
        (pd.Series(["gl", "pt", pd.NA], dtype="string"), "Clip 2 has no language"),
        (pd.Series(["gl", "pt", 3]), "mix text and numbers"),
        (["gl", "pt", 3], "mix text and numbers"),
        ([0.5, 1.5, 2.5], "continuous"),
        (None, "y is None"),
    ],
)
def test_bad_languages_raise_before_any_decoding(languages, cause):
    with count_decodings() as read, pytest.raises(ValueError, match=cause):
        make_pipeline().fit(get_sample_arrays()[0][:3], languages)
    assert not read.called


@pytest.mark.parametrize(
    ("system", "size"), [("fishervoice", {"M": 5000}), ("nmfvoice", {"R": 50})]
)
def test_sizes_too_large_for_the_data(system, size):
    with pytest.raises(ValueError, match="{}={} is too large".format(*next(iter(size.items())))):
        make_pipeline(system, **size).fit(get_sample_arrays()[0][:2], ["gl", "pt"])


@pytest.mark.slow
@pytest.mark.parametrize("system", ["fishervoice", "nmfvoice"])
def test_unseen_synthetic_voices_are_identified(system):
    paths, languages, speakers = load_sample()
    clips = [(load(path, 8000), 8000) for path in paths]
    model = make_pipeline(system, M=32)
    actual = cross_val_predict(model, clips, languages, groups=speakers, cv=GroupKFold(2))
    assert np.mean(actual == languages) > 0.8


@pytest.mark.parametrize(
    ("system", "name"), [("supervector-svm", "classifier__C"), ("phone-svm", "tokenizer__n_units")]
)
def test_every_system_checks_its_parameters_before_its_clips(system, name):
    with pytest.raises(ValueError, match=f"{name.partition('__')[2]} == 0"):
        make_pipeline(system).set_params(**{name: 0}).fit(["absent.wav"] * 2, ["gl", "pt"])


def test_flatten_split_and_replace_handle_nested_and_frozen_pipelines():
    fitted = get_small_model()
    scaler, classifier = StandardScaler(), RidgeClassifier()
    tail = SpeechPipeline([("none", "passthrough"), ("scaler", scaler), ("last", classifier)])
    model = Pipeline([("front", FrozenEstimator(fitted[:2])), ("tail", tail)])
    steps = flatten_steps(model)
    assert list(map(unfreeze, steps)) == [fitted["mfcc"], fitted["ubm"], scaler, classifier]
    assert split_pipeline(model)[1] == [scaler, classifier]
    assert split_pipeline(fitted)[0] == [fitted["mfcc"], fitted["ubm"]]
    clones = list(map(clone, steps))
    replaced = replace_steps(model, iter(clones))
    assert replaced["front"] is model["front"]
    assert (replaced["tail"]["last"], model["tail"]["last"]) == (clones[3], classifier)


def test_memory_and_verbose_work_on_vectors_as_in_a_pipeline(draw_vectors, tmp_path, capsys):
    data = draw_vectors([10] * 3)
    steps = [("scaler", StandardScaler()), ("classifier", NearestTemplateClassifier())]
    expected = clone(Pipeline(steps)).fit(data.X, data.y).decision_function(data.X)
    model = SpeechPipeline(steps, memory=str(tmp_path), verbose=True).fit(data.X, data.y)
    assert_array_equal(model.decision_function(data.X), expected)
    assert "Processing scaler" in capsys.readouterr().out
    assert list(tmp_path.rglob("output.pkl"))


def test_a_refit_that_raises_keeps_the_old_model():
    clips, languages, _ = get_sample_arrays()
    model = make_pipeline("nmfvoice", M=4, R=20).set_params(max_rows=0)
    with pytest.raises(ValueError, match="R=20"):
        model.fit(clips[::3], languages[::3])
    with pytest.raises(NotFittedError):
        model["mfcc"].transform(clips)
    expected = model.fit(clips, languages).decision_function(clips)
    with pytest.raises(ValueError, match="R=20"):
        model.fit(clips[::3], languages[::3])
    assert_array_equal(model.decision_function(clips), expected)


def test_validation_data_is_transformed_and_not_augmented():
    clips, languages, _ = get_sample_arrays()
    with sklearn.config_context(enable_metadata_routing=True):
        booster = HistGradientBoostingClassifier(max_iter=2, early_stopping=True)
        model = make_pipeline(M=2).set_params(
            classifier=booster.set_fit_request(X_val=True, y_val=True)
        )
        model.fit(clips[::2], languages[::2], X_val=clips[1::2], y_val=languages[1::2])
    assert len(model["classifier"].validation_score_) == 3


def test_default_output_container():
    model = make_pipeline()
    assert model.set_output(transform="default") is model
    with pytest.raises(ValueError, match="transform='pandas'"):
        model.set_output(transform="pandas")


def test_integer_labels_of_object_dtype():
    clips, languages, _ = get_sample_arrays()
    codes = np.unique(languages, return_inverse=True)[1]
    model = clone(get_small_model()).fit(clips, codes.astype(object))
    assert_array_equal(model.decision_function(clips), get_small_model().decision_function(clips))
    assert model.classes_.tolist() == [0, 1, 2, 3]


def test_a_parameter_without_its_step_gets_the_full_name():
    search = GridSearchCV(make_pipeline(), {"M": [2, 4]}, cv=2)
    with pytest.raises(ValueError, match="Use 'ubm__M'"):
        search.fit(*get_sample_arrays()[:2])

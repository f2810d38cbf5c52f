"""A user's stage that defines only `transform_waveform`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold

import fishervoice as fv
from fishervoice.audio import extract_regions
from fishervoice.execution import ClipStage, FrameStage, overrides_transform
from tests.fixtures import get_sample_arrays


class MeanSpectrum(ClipStage):
    def __init__(self, frame_length=64):
        self.frame_length = frame_length

    def transform_waveform(self, samples, sample_rate, speech_regions):
        speech = extract_regions(samples, sample_rate, speech_regions)
        frames = np.resize(speech, (len(speech) // self.frame_length, self.frame_length))
        return np.log(np.abs(np.fft.rfft(frames)).mean(axis=0) + 1e-9)


def build_pipeline(**options):
    steps = [("spectrum", MeanSpectrum()), ("classifier", fv.CosineClassifier())]
    return fv.SpeechPipeline(steps, **options)


def test_search_with_a_cache(tmp_path):
    X, y, groups = get_sample_arrays()
    grid = {"spectrum__frame_length": [8, 64]}
    search = GridSearchCV(build_pipeline(memory=tmp_path), grid, cv=GroupKFold(2))
    best = search.fit(X, y, groups=groups).best_estimator_
    expected = build_pipeline().set_params(**search.best_params_).fit(X, y)
    assert_array_equal(best.decision_function(X), expected.decision_function(X))


def test_every_method_of_a_stored_verifier():
    X, y, groups = get_sample_arrays()
    verifier = pickle.loads(pickle.dumps(fv.LanguageVerifier(build_pipeline()).fit(X, y, groups)))
    assert_array_equal(verifier.identify_clips(X)["language"], verifier.predict(X))
    assert_allclose(verifier.stream(8000).push(X[0][0]).llr(), verifier.llr(X[:1])[0], atol=1e-4)
    assert verifier.segment(X[0])[0].language == verifier.predict(X[:1])[0]
    with pytest.raises(fv.NoSpeechError):
        verifier.predict([(np.zeros(8000), 8000)])


def test_a_redefined_class_gets_no_stale_results(tmp_path):
    for value in 1, 2:

        class Constant(ClipStage):
            memory = tmp_path

            def transform_waveform(self, samples, sample_rate, speech_regions, value=value):
                return np.array([value])

        assert_array_equal(Constant().fit_transform(get_sample_arrays()[0][:1]), [[value]])


def define_constant_stage(value, base=ClipStage, **attributes):
    """Define the class anew, as a restart does."""
    attributes["transform_waveform"] = lambda *_: np.array([value])
    return type("Constant", (base,), attributes)


def test_a_cache_key_keeps_entries_until_it_changes_and_is_not_inherited(tmp_path):
    first = define_constant_stage(1, cache_key="a", memory=tmp_path)
    stages = [
        first,
        define_constant_stage(2, cache_key="a", memory=tmp_path),
        define_constant_stage(3, cache_key="b", memory=tmp_path),
        define_constant_stage(4, base=first),
    ]
    clips = get_sample_arrays()[0][:1]
    assert [stage().fit_transform(clips)[0][0] for stage in stages] == [1, 1, 3, 4]


EXECUTOR_STAGES = [
    item
    for item in (getattr(fv, name) for name in fv.__all__)
    if isinstance(item, type) and issubclass(item, ClipStage | FrameStage)
]


@pytest.mark.parametrize("stage", [MeanSpectrum, *EXECUTOR_STAGES])
def test_an_overridden_transform_is_detected_in_any_module(stage):
    def transform(self, X):
        return X

    transform.__module__ = "fishervoice.plugin"
    overriding = type("Overriding", (stage,), {"transform": transform})
    mixin = type("Mixin", (), {"transform": transform})
    for bases, expected in {
        (stage,): False,
        (stage, mixin): False,
        (overriding,): True,
        (mixin, stage): True,
    }.items():
        assert overrides_transform(type("Subclass", bases, {})()) == expected, bases

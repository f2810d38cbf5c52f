import csv
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

from fishervoice import NoSpeechError
from fishervoice.audio import load
from fishervoice.classifiers import NearestTemplateClassifier
from fishervoice.neural import WhisperEmbedding
from fishervoice.neural.whisper._encoder import WhisperEncoder
from tests.corpora import DATA, needs_data
from tests.neural.checkpoints import N_UNITS, write_random_whisper

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def stage(random_whisper, clips):
    parameters = {"layers": (2, 3), "precision": "float32", "sample_rate": 16000}
    return WhisperEmbedding(random_whisper, **parameters).fit(clips)


@pytest.fixture(scope="module")
def vectors(stage, clips):
    return embed_unscaled(stage, clips)


def embed_unscaled(stage, clips):
    """Return embeddings that do not depend on the training clips."""
    return stage.transform(clips) * stage.scale_


def compute_similarity(first, second, background):
    """Return the cosine similarity after subtracting the mean of `background`."""
    first, second = first - background.mean(axis=0), second - background.mean(axis=0)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def spy_on_encoder(name):
    method = getattr(WhisperEncoder, name)
    return patch.object(WhisperEncoder, name, autospec=True, side_effect=method)


def test_cross_validation_loads_once_and_embeds_each_clip_once(corpus, tmp_path):
    clips, languages, speakers = (column[::8] for column in corpus)
    embedding = WhisperEmbedding(write_random_whisper(tmp_path / "model"), memory=tmp_path)
    model = make_pipeline(embedding, NearestTemplateClassifier())
    with spy_on_encoder("encode_windows") as forward, spy_on_encoder("__init__") as constructor:
        cross_val_score(model, clips, languages, groups=speakers, cv=GroupKFold(3))
    window_count = sum(len(call.args[1]) for call in forward.call_args_list)
    assert (window_count, constructor.call_count) == (len(clips), 1)


def test_unpickled_model_writes_no_cache_entries(random_whisper, clips, tmp_path):
    stage = WhisperEmbedding(random_whisper, memory=tmp_path).fit(clips[:1])
    paths = set(tmp_path.rglob("*"))
    pickle.loads(pickle.dumps(stage)).transform(clips[1:])
    assert paths
    assert set(tmp_path.rglob("*")) == paths


def test_units_are_scaled_by_their_training_std(stage, vectors, clips):
    variances = vectors.var(axis=0)
    assert_allclose(stage.scale_**2, variances + np.median(variances) / 4, rtol=1e-3)
    assert_array_equal(clone(stage).fit_transform(clips), stage.transform(clips))
    assert_allclose(clone(stage).fit_transform([clips[0]] * 3), vectors[[0, 0, 0]], rtol=1e-5)


def test_layers_are_counted_from_one_and_concatenated(stage, vectors, clips):
    assert (vectors.shape, vectors.dtype) == ((4, 2 * N_UNITS), np.float32)
    last_layer = clone(stage).set_params(layers=(3, 3)).fit(clips)
    assert_allclose(embed_unscaled(last_layer, clips), vectors[:, N_UNITS:], rtol=1e-5)


@pytest.mark.parametrize(("n_layers", "expected"), [(4, (2, 3)), (9, (4, 6)), (32, (21, 24))])
def test_default_layers_depend_on_the_model_size(tmp_path, clips, n_layers, expected):
    stage = WhisperEmbedding(write_random_whisper(tmp_path, n_layers=n_layers))
    assert stage.fit(clips[:1]).layers_ == expected


def test_batch_order_and_threads_change_a_vector_only_by_rounding(stage, clips):
    expected = stage.transform(clips)
    assert_allclose(stage.transform(clips[::-1]), expected[::-1], atol=1e-4)
    with ThreadPoolExecutor(2) as pool:
        actual = list(pool.map(lambda clip: stage.transform([clip])[0], clips))
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_each_of_several_jobs_uses_one_thread(request, stage, clips, precision):
    if precision == "bfloat16":
        count_threads = request.getfixturevalue("torch").get_num_threads
        count_threads()  # the first call initializes OpenMP
    else:

        def count_threads():
            pools = threadpool_info()
            return max(pool["num_threads"] for pool in pools if pool["user_api"] == "blas")

    thread_counts = []

    def encode_windows(*arguments, method=WhisperEncoder.encode_windows):
        thread_counts.append(count_threads())
        return method(*arguments)

    with threadpool_limits(2), patch.object(WhisperEncoder, "encode_windows", encode_windows):
        initial_count = count_threads()
        copy(stage).set_params(n_jobs=2, precision=precision).transform(clips)
        assert count_threads() == initial_count
    assert thread_counts == [1, 1]


@pytest.mark.usefixtures("torch")
def test_precisions_agree_and_have_separate_cache_entries(stage, clips, tmp_path):
    stage = clone(stage).set_params(memory=tmp_path)
    single, half = (
        embed_unscaled(stage.set_params(precision=precision).fit(clips), clips)
        for precision in ("float32", "bfloat16")
    )
    assert 0.95 < compute_similarity(single[0], half[0], single) < 1 - 1e-6


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_short_region_gives_a_finite_vector(stage, samples, rate):
    stage = clone(stage).set_params(analysis_rate=rate).fit([samples])
    vector = stage.transform_waveform(samples[8000:8800], 16000, np.array([[0, 0.02]]))
    assert np.isfinite(vector).all()


def test_no_speech_error_gives_the_clip_index(stage, samples):
    with pytest.raises(NoSpeechError, match="Clip 1 "):
        stage.transform([samples, np.zeros(16000)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("checkpoint", None),
        ("layers", 3),
        ("layers", (0, 2)),
        ("layers", (3, 2)),
        ("layers", (2, 4)),
        ("analysis_rate", 44100),
        ("precision", "int8"),
        ("device", "gpu"),
        ("device", "cuda:99"),
    ],
)
def test_invalid_parameter_is_named(request, stage, clips, name, value):
    if name == "device":
        request.getfixturevalue("torch")
    with pytest.raises(ValueError, match=name):
        clone(stage).set_params(**{name: value}).fit(clips)


@pytest.mark.slow
class TestWhisperTiny:
    def test_languages_are_separable(self, corpus, tmp_path):
        clips, languages, speakers = (column[::4] for column in corpus)
        model = make_pipeline(WhisperEmbedding(TINY, memory=tmp_path), NearestTemplateClassifier())
        scores = cross_val_score(model, clips, languages, groups=speakers, cv=GroupKFold(3))
        assert scores.mean() > 0.9

    def test_padding_barely_changes_a_vector(self, clips, samples):
        vectors = WhisperEmbedding(TINY).fit_transform([*clips, (np.pad(samples, 960_000), 16000)])
        assert compute_similarity(vectors[0], vectors[-1], vectors[:-1]) > 0.99

    def test_mixed_rates_are_analyzed_at_the_lowest(self, clips):
        clips = [*clips, (load(clips[0], 8000), 8000)]
        stage = WhisperEmbedding(TINY)
        narrowband = stage.fit_transform(clips)
        assert stage.analysis_rate_ == 8000
        assert compute_similarity(narrowband[0], narrowband[-1], narrowband[:-1]) > 0.999
        wideband = stage.fit(clips[:-1]).transform(clips)
        assert compute_similarity(wideband[0], wideband[-1], wideband[:-1]) < 0.99

    @needs_data
    def test_encodings_of_one_recording_agree(self):
        directory = DATA / "audio-forms"
        with (directory / "expected.tsv").open(encoding="utf-8") as file:
            outcomes = {row["file"]: row["outcome"] for row in csv.DictReader(file, delimiter="\t")}
        paths = sorted((DATA / "speech" / "common-voice").glob("*/clips/*"))[::100]
        background = embed_unscaled(WhisperEmbedding(TINY).fit(paths[:1]), paths)
        thresholds = {"same": 0.99999, "close": 0.95, "lossy": 0.9}
        for name, outcome in outcomes.items():
            if outcome in thresholds:
                # Fitting sets the analysis rate, so both are compared in the same band.
                stage = WhisperEmbedding(TINY).fit([directory / name])
                pair = embed_unscaled(stage, [directory / name, directory / "reference.wav"])
                assert compute_similarity(*pair, background) > thresholds[outcome], name

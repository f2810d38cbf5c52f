import pickle
import shutil

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from examples.train_phone_recogniser import (
    compute_edit_distance,
    train_and_test,
    transcribe_sentence,
)
from fishervoice import HMMTokenizer, MFCCFeaturizer, NoSpeechError, make_pipeline
from fishervoice.phonotactics import _hmm
from fishervoice.recipes._pipelines import build_default_tokenizers
from tests.corpora import DATA, needs_data

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
PITCHES = {"tʃ": 2600, "a:": 900, "A": 1500, "a": 450}
TONE_FEATURES = MFCCFeaturizer(deltas=0, detect_speech=False)  # tones are not speech


def synthesize_clips(count, seed=0):
    """Return clips in which each phone is a rising tone, and their transcriptions."""
    rng = np.random.default_rng(seed)
    transcriptions = [rng.permutation(list(PITCHES)).tolist() for _ in range(count)]
    clips = []
    for phones in transcriptions:
        frequencies = [
            PITCHES[phone] * np.linspace(1, 1.3, rng.integers(800, 1400)) for phone in phones
        ]
        tones = np.pad(np.sin(2 * np.pi * np.concatenate(frequencies).cumsum() / 8000), 600)
        clips.append((rng.normal(tones, 0.05), 8000))
    return clips, transcriptions


def remove_pauses(sequences):
    return [[token for token in tokens if token != "<pause>"] for tokens in sequences]


@pytest.fixture(scope="module")
def discovered(corpus):
    return HMMTokenizer(32, n_iter=2).fit(corpus.clips[::10])


@pytest.mark.parametrize("options", [{}, {"features__deltas": 2, "n_components": None}])
def test_phones_are_learned_from_transcriptions_without_times(options):
    clips, transcriptions = synthesize_clips(50)
    stage = HMMTokenizer(features=clone(TONE_FEATURES), n_gaussians=2).set_params(**options)
    stage.fit(clips[10:], transcriptions=transcriptions[10:])
    assert stage.symbols_ == ["<pause>", "A", "a", "a:", "tʃ"]
    assert stage.weights_.shape == (2, 3, 5)
    assert remove_pauses(stage.transform(clips[:10])) == transcriptions[:10]


def test_transcriptions_are_indexed_for_augmented_variants():
    clips, transcriptions = synthesize_clips(30)
    languages = [phones.index("a") < phones.index("A") for phones in transcriptions]
    model = make_pipeline("phone-svm").set_params(tokenizer__features=TONE_FEATURES)
    model.fit(clips, languages, tokenizer__transcriptions=transcriptions)
    clips, transcriptions = synthesize_clips(5, seed=1)
    assert remove_pauses(model[0].transform(clips)) == transcriptions


def test_tokens_depend_on_the_clip_and_the_model_alone(discovered, corpus):
    clips = corpus.clips[1::25]
    tokens = discovered.transform(clips)
    assert len({token for sequence in tokens for token in sequence}) > 20
    assert discovered.transform(clips[3:4]) == tokens[3:4]
    loaded = pickle.loads(pickle.dumps(discovered)).set_params(n_jobs=2)
    assert loaded.transform(clips[::-1]) == tokens[::-1]


def test_random_state_determines_the_units(discovered, corpus):
    same_seed, other_seed = (clone(discovered).set_params(random_state=seed) for seed in (0, 1))
    np.testing.assert_array_equal(same_seed.fit(corpus.clips[::10]).means_, discovered.means_)
    assert not np.allclose(other_seed.fit(corpus.clips[::10]).means_, discovered.means_)


def test_trained_units_are_cached(discovered, corpus, tmp_path, monkeypatch):
    clips, stage = corpus.clips[::10], clone(discovered).set_params(memory=tmp_path)
    expected = discovered.transform(clips)
    assert stage.fit_transform(clips) == expected
    assert clone(stage).set_params(neighbours=1).fit_transform(clips) != expected
    monkeypatch.delattr(_hmm, "discover_units")
    assert clone(stage).fit_transform(clips) == expected


def test_a_penalty_gives_fewer_tokens(discovered, corpus):
    penalized = clone(discovered).set_params(penalty=30).fit(corpus.clips[::10])
    lengths = [len(stage.transform(corpus.clips[1:2])[0]) for stage in (penalized, discovered)]
    assert 0 < lengths[0] < 0.7 * lengths[1]


@pytest.mark.slow
@pytest.mark.parametrize(("published", "min_accuracy"), [(None, 0.9), (True, 0.6)])
def test_recipe_generalizes_to_held_out_speakers(corpus, published, min_accuracy):
    is_train = np.isin(corpus.speakers, np.unique(corpus.speakers)[::3])
    model = make_pipeline("phone-svm", published=published)
    assert list(model.named_steps) == ["tokenizer", "ngrams", "classifier"]
    model.fit(corpus.clips[is_train], corpus.languages[is_train])
    assert (
        model.score(corpus.clips[~is_train][::3], corpus.languages[~is_train][::3]) >= min_accuracy
    )


def test_frozen_tokenizer_is_not_refitted(discovered, corpus):
    model = make_pipeline("phone-svm").set_params(tokenizer=FrozenEstimator(discovered))
    model.fit(corpus.clips[::9], corpus.languages[::9])
    assert model["ngrams"].symbols_ == sorted(discovered.symbols_)


def test_recipe_rejects_the_ubm_size_option():
    with pytest.raises(ValueError, match="no option M"):
        make_pipeline("phone-svm", M=32)


@pytest.mark.slow
@pytest.mark.parametrize(("published", "clip_step"), [(None, 50), (True, 16)])
def test_the_default_tokenizers_differ(corpus, published, clip_step):
    # The published tokenizers differ only in `n_units`, which the amount of speech limits.
    clips = corpus.clips[::clip_step]
    tokenizers = build_default_tokenizers(published).values()
    sequences = {tuple(stage.fit_transform(clips)[0]) for stage in tokenizers}
    assert len(sequences) == len(tokenizers) >= 3


def test_unusable_audio_raises(discovered, corpus):
    with pytest.raises(NoSpeechError, match="Clip 1"):
        discovered.transform([corpus.clips[0], (np.zeros(8000), 8000)])
    with pytest.raises(ValueError, match="too little speech"):
        HMMTokenizer(features=TONE_FEATURES).fit(synthesize_clips(1)[0])


@pytest.mark.parametrize(
    ("transcriptions", "message"),
    [
        (["a"], "2 clips, but 1 transcriptions"),
        (["a", ""], "Clip 1 .* empty transcription"),
        (["a", None], "Clip 1 of transcriptions"),
        ("a b", "one sequence of symbols for each clip"),
        (["a", "a " * 200], "Clip 1 .* has 200 phones"),
    ],
)
def test_invalid_transcriptions_raise(transcriptions, message):
    with pytest.raises(ValueError, match=message):
        HMMTokenizer(features=TONE_FEATURES).fit(
            synthesize_clips(2)[0], transcriptions=transcriptions
        )


def test_transcribed_clip_over_the_duration_limit_raises():
    noise = np.random.default_rng(0).normal(size=65 * 8000)
    with pytest.raises(ValueError, match=r"Clip 0 .* contains 65 s of speech"):
        HMMTokenizer(features=TONE_FEATURES).fit([(noise, 8000)], transcriptions=["a b"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_units", 1),
        ("features", "mfcc"),
        ("n_components", 0),
        ("neighbours", -1),
        ("n_states", 0),
        ("n_gaussians", 1.5),
        ("stride", 0),
        ("penalty", np.nan),
        ("n_iter", 0),
        ("max_clips", 0),
    ],
)
def test_invalid_parameters_raise(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} .*must be"):
        HMMTokenizer(**{name: value}).fit(["absent.wav"])


def test_example_computes_edit_distance():
    pairs = ("kitten", "sitting"), ("abc", ""), ("a", "xay"), ("same", "same")
    assert [compute_edit_distance(*pair) for pair in pairs] == [3, 3, 2, 0]


@needs_espeak
def test_example_keeps_multicharacter_phones_and_drops_stress_marks():
    assert transcribe_sentence("-Mucho.", "es") == ["m", "u", "tʃ", "o"]


@pytest.mark.slow
@needs_data
@needs_espeak
def test_the_example_recognises_held_out_speakers():
    recogniser, error_rate = train_and_test(DATA / "speech" / "common-voice" / "es")
    assert {"a", "tʃ"} < set(recogniser.symbols_)
    assert error_rate < 0.72

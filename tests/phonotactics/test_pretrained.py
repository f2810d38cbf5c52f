import json
import pickle
import sys
from difflib import SequenceMatcher

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from fishervoice import CTCTokenizer, NoSpeechError, PocketsphinxTokenizer, make_pipeline
from fishervoice.audio import load
from fishervoice.phonotactics import _pocketsphinx
from tests.corpora import DATA, needs_data

# "My empire reaches from the ocean in the East to the mountain ridge in the West."
EMPIRE = "speech/common-voice/en/clips/common_voice_en_18091118.mp3"


def compute_similarity(first, second):
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


@pytest.fixture(scope="module")
def clips(corpus):
    return [(load(path, 16000), 16000) for path in corpus.clips[::50]]


@pytest.fixture(scope="module")
def sphinx(clips):
    pytest.importorskip("pocketsphinx")
    return PocketsphinxTokenizer().fit(clips)


def test_pocketsphinx_ignores_order_and_survives_pickling(sphinx, clips):
    tokens = sphinx.transform(clips)
    assert min(map(len, tokens)) > 15
    assert pickle.loads(pickle.dumps(sphinx)).transform(clips[::-1]) == tokens[::-1]


def test_pocketsphinx_ignores_the_level(sphinx, clips):
    samples, rate = clips[1]
    quiet, plain, loud = sphinx.transform([(samples * gain, rate) for gain in (2**-10, 1, 2**15)])
    assert quiet == plain == loud


def test_pocketsphinx_decodes_all_of_a_long_clip(sphinx, clips, monkeypatch):
    joined = [(np.concatenate([samples for samples, _ in clips[:2]]), 16000)]
    (whole,) = sphinx.transform(joined)
    monkeypatch.setattr(_pocketsphinx, "_WINDOW_SIZE", 3 * 16000)
    (windowed,) = sphinx.transform(joined)
    assert windowed != whole
    assert len(windowed) == pytest.approx(len(whole), rel=0.2)


def test_pocketsphinx_analyzes_only_the_band_of_its_training_clips(sphinx, clips):
    samples, rate = clips[1]
    tone = 0.05 * np.sin(2 * np.pi * 6000 * np.arange(len(samples)) / rate) * np.abs(samples).max()
    pair = [(samples, rate), (samples + tone, rate)]
    narrowband = PocketsphinxTokenizer().fit([*clips, (samples, 8000)])
    assert (sphinx.analysis_rate_, narrowband.analysis_rate_) == (16000, 8000)
    assert (
        compute_similarity(*narrowband.transform(pair))
        > 0.8
        > compute_similarity(*sphinx.transform(pair))
    )


def test_pocketsphinx_accepts_a_short_clip_and_raises_for_silence(sphinx, clips):
    short = clips[0][0][8000:16000], 16000
    assert 0 < len(sphinx.transform([short])[0]) <= 12
    with pytest.raises(NoSpeechError, match="Clip 1"):
        sphinx.transform([short, (np.zeros(16000), 16000)])


@needs_data
def test_pocketsphinx_recognises_english_phones(sphinx):
    expected = (
        "M AY EH M P AY ER R IY CH IH Z F R AH M DH IY OW SH AH N IH N DH IY IY S T "
        "T UW DH AH M AW N T AH N R IH JH IH N DH AH W EH S T"
    )
    (actual,) = sphinx.transform([DATA / EMPIRE])
    assert (
        compute_similarity(actual, expected.split())
        > 0.4
        > compute_similarity(actual[::-1], expected.split())
    )


@pytest.mark.slow
def test_pocketsphinx_in_the_recipe_and_in_processes(sphinx, clips):
    model = make_pipeline("phone-svm").set_params(tokenizer=PocketsphinxTokenizer(n_jobs=2))
    assert model.fit(clips, list("abcd")).predict(clips).tolist() == list("abcd")
    assert model[0].transform(clips) == sphinx.transform(clips)


@pytest.mark.parametrize(
    ("stage", "module", "extra"),
    [
        (PocketsphinxTokenizer(), "pocketsphinx", "phones"),
        (CTCTokenizer(precision="bfloat16"), "torch", "whisper"),
    ],
)
def test_a_missing_extra_is_named(stage, module, extra, clips, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"'{extra}' extra"):
        stage.fit(clips)
    with pytest.raises(NotFittedError):
        stage.transform(clips)


def save_phone_model(directory, seed):
    """Write a small CTC model with random weights."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.Wav2Vec2Config(
        vocab_size=4, hidden_size=48, num_hidden_layers=1, intermediate_size=8, conv_dim=[8] * 7
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.Wav2Vec2ForCTC(config).save_pretrained(directory)
    vocabulary = directory / "vocab.json"
    vocabulary.write_text(json.dumps({"<pad>": 0, "tʃ": 1, "a:": 2, "A": 3}))
    transformers.Wav2Vec2CTCTokenizer(vocabulary).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)


@pytest.mark.slow
def test_ctc_directory_gives_its_symbols_and_must_not_change(tmp_path, clips):
    save_phone_model(tmp_path, seed=0)
    stage = CTCTokenizer(tmp_path, precision="float32")
    tokens = stage.fit_transform(clips)
    assert set(tokens[0]) == {"tʃ", "a:", "A"}
    loaded = pickle.loads(pickle.dumps(stage)).set_params(n_jobs=2)
    assert loaded.transform(clips[::-1]) == tokens[::-1]
    save_phone_model(tmp_path, seed=1)
    with pytest.raises(ValueError, match="other weights give other results"):
        loaded.transform(clips)


@pytest.mark.slow
@needs_data
def test_wav2vec2_transcribes_real_speech():
    pytest.importorskip("transformers")
    stage = CTCTokenizer()
    (tokens,) = stage.fit_transform([DATA / EMPIRE])
    assert "".join(tokens).startswith("MY|EMPIRE|REACHES|FROM|THE|OCEAN")
    assert len(stage.revision_) == 40
    assert len(pickle.dumps(stage)) < 1000

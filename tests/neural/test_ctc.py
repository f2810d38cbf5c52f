import json
from difflib import SequenceMatcher
from itertools import groupby

import numpy as np
import pytest

from fishervoice.audio import load
from fishervoice.neural import _ctc
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural._ctc import CTCDecoder, decode_ctc
from tests.corpora import needs_data, read_speech_list

pytestmark = pytest.mark.slow
NAME = "facebook/wav2vec2-base-960h"
SMALL_CONFIG = {
    "hidden_size": 48,
    "num_hidden_layers": 1,
    "intermediate_size": 8,
    "conv_dim": [8] * 7,
}


@pytest.fixture(scope="module")
def checkpoint(transformers):
    return Checkpoint.resolve(NAME)


def test_tokens_match_transformers(transformers, torch, checkpoint, clips):
    samples = load(clips[1], 16000)
    processor = transformers.AutoProcessor.from_pretrained(NAME)
    model = checkpoint.get_shared(CTCDecoder).model
    inputs = processor(samples, sampling_rate=16000, return_tensors="pt").input_values
    path = model(inputs.to(model.dtype)).logits[0].argmax(dim=-1).tolist()
    merged = processor.tokenizer.convert_ids_to_tokens([index for index, _ in groupby(path)])
    tokens = decode_ctc(samples, checkpoint)
    assert len(tokens) > 10
    assert tokens == [token for token in merged if token != processor.tokenizer.pad_token]


@needs_data
def test_real_speech_is_transcribed(checkpoint):
    speech = read_speech_list("languages16")
    (path,) = [path for path in speech.path if path.endswith("common_voice_en_18091118.mp3")]
    words = "".join(decode_ctc(load(path, 16000), checkpoint)).split("|")
    assert words[:7] == ["MY", "EMPIRE", "REACHES", "FROM", "THE", "OCEAN", "IN"]


@needs_data
def test_windows_neither_lose_nor_repeat_speech(checkpoint, monkeypatch):
    parts = [load(path, 16000) for path in read_speech_list("speakers").path[:2]]
    expected = [token for part in parts for token in decode_ctc(part, checkpoint)]
    monkeypatch.setattr(_ctc, "_WINDOW_SIZE", 6 * 16000)
    assert sum(map(len, parts)) > 2 * _ctc._WINDOW_SIZE
    actual = decode_ctc(np.concatenate(parts), checkpoint)
    assert SequenceMatcher(None, expected, actual, autojunk=False).ratio() > 0.97


@pytest.mark.parametrize("length", [0, 100, 16000])
def test_silence_of_any_length_gives_no_words(checkpoint, length):
    assert set(decode_ctc(np.zeros(length, np.float32), checkpoint)) <= {"|"}


def test_non_ctc_checkpoint_raises(transformers, tmp_path, clips):
    samples = load(clips[1], 16000)
    with pytest.raises(ValueError, match="a whisper model, not a CTC model"):
        decode_ctc(samples, Checkpoint.resolve("openai/whisper-tiny"))

    config = transformers.Wav2Vec2Config(**SMALL_CONFIG)
    transformers.Wav2Vec2Model(config).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks weights .* lm_head"):
        decode_ctc(samples, Checkpoint.resolve(tmp_path))


@pytest.mark.parametrize(("options", "expected"), [({}, ["b"]), ({"blank_token_id": 2}, [])])
def test_blank_token_id_overrides_pad_token_id(transformers, tmp_path, samples, options, expected):
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "a": 1, "b": 2}))
    transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json").save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    config = transformers.Wav2Vec2Config(vocab_size=3, **SMALL_CONFIG, **options)
    model = transformers.Wav2Vec2ForCTC(config)
    model.lm_head.bias.data[2] = 100  # every frame's best token is "b"
    model.save_pretrained(tmp_path)
    assert decode_ctc(samples, Checkpoint.resolve(tmp_path)) == expected

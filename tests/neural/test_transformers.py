import numpy as np
import pytest
from numpy.testing import assert_allclose

from fishervoice import TransformersEmbedding
from fishervoice.audio import load
from fishervoice.neural._checkpoint import Checkpoint
from fishervoice.neural._transformers import _SpeechEncoder
from tests.neural.checkpoints import ENCODER_WIDTH, write_random_encoder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["wav2vec2", "wav2vec2-bert"])
def directory(request, transformers, tmp_path_factory):
    return write_random_encoder(tmp_path_factory.mktemp("encoder"), request.param)


def test_vector_is_the_mean_hidden_state_of_the_whole_model(
    transformers, torch, directory, samples
):
    samples = samples[:32000] - samples[:32000].mean()
    inputs = transformers.AutoFeatureExtractor.from_pretrained(directory)(
        samples, sampling_rate=16000, return_tensors="pt"
    )
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(directory)
        states = model(**inputs, output_hidden_states=True).hidden_states
    expected = torch.cat(states[2:4], dim=2)[0].mean(dim=0).numpy()
    stage = TransformersEmbedding(directory, layers=(2, 3), precision="float32").fit_without_clips()
    actual = stage.transform_waveform(samples, 16000, np.array([[0, 2]]))
    assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


def test_later_layers_are_not_loaded(directory):
    encoder = _SpeechEncoder(Checkpoint.resolve(directory), (1, 2))
    assert len(encoder._model.encoder.layers) == 2


def test_narrowband_clips_reach_the_network_at_its_own_rate(directory, clips):
    stage = TransformersEmbedding(directory, precision="float32")
    stage.fit([(load(clip, 8000), 8000) for clip in clips])
    encoder = Checkpoint.resolve(directory, precision="float32").get_shared(_SpeechEncoder, (2, 3))
    lengths = []
    hook = encoder._model.encoder.register_forward_pre_hook(
        lambda _, x: lengths.append(x[0].shape[1])
    )
    for duration in 2, 0.02:
        vector = stage.transform_waveform(load(clips[0], 8000)[2000:18000], 8000, [[0, duration]])
        assert vector.shape == (2 * ENCODER_WIDTH,)
        assert np.isfinite(vector).all()
    hook.remove()
    assert stage.analysis_rate_ == 8000
    assert lengths[0] == pytest.approx(100, abs=2)


@pytest.mark.usefixtures("transformers")
def test_whisper_checkpoint_names_the_correct_stage(random_whisper, clips):
    with pytest.raises(ValueError, match="use WhisperEmbedding"):
        TransformersEmbedding(random_whisper).fit(clips)

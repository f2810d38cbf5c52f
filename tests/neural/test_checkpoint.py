import hashlib
import os
import pickle
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import httpx2
import huggingface_hub
import numpy as np
import pytest
from huggingface_hub._local_folder import write_download_metadata
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice.neural import WhisperEmbedding
from fishervoice.neural._checkpoint import Checkpoint, _fetch_snapshot
from fishervoice.neural._weights import open_weights
from tests.neural.checkpoints import make_whisper_tensors, write_checkpoint, write_random_whisper

COMMIT = "0123456789" * 4


def embed_clips(checkpoint, clips, **parameters):
    return WhisperEmbedding(checkpoint, **parameters).fit_transform(clips)


@pytest.fixture
def hub_cache(monkeypatch, tmp_path):
    """Return an empty Hub cache. Any HTTP request fails the test."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("httpx2.Client.send", lambda *_, **__: pytest.fail("HTTP request"))
    _fetch_snapshot.cache_clear()
    return tmp_path


@pytest.mark.parametrize("options", [{"n_shards": 3}, {"prefix": "encoder."}], ids=str)
def test_shards_and_key_prefixes_give_the_same_vectors(random_whisper, tmp_path, clips, options):
    actual = embed_clips(write_random_whisper(tmp_path, **options), clips)
    assert_array_equal(actual, embed_clips(random_whisper, clips))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("model", ["WhisperModel", "WhisperForAudioClassification"])
def test_save_pretrained_output_is_read_exactly(transformers, torch, tmp_path, model, dtype):
    config = transformers.WhisperConfig(
        d_model=24, encoder_layers=2, encoder_ffn_dim=16, decoder_layers=1, decoder_ffn_dim=16
    )
    network = getattr(transformers, model)(config).to(getattr(torch, dtype))
    network.save_pretrained(tmp_path, max_shard_size="50KB")
    read_tensor = open_weights(Checkpoint.resolve(tmp_path), ["encoder."])
    for name, expected in network.encoder.state_dict().items():
        assert_array_equal(read_tensor(name), expected.float().numpy())


def test_float16_weights_stay_mapped_and_give_the_same_vectors(tmp_path, clips):
    config, tensors = make_whisper_tensors()
    half = {key: tensor.astype(np.float16) for key, tensor in tensors.items()}
    single = {key: tensor.astype(np.float32) for key, tensor in half.items()}
    actual = embed_clips(write_checkpoint(tmp_path / "half", config, half), clips, decoder=True)
    expected = embed_clips(
        write_checkpoint(tmp_path / "single", config, single), clips, decoder=True
    )
    assert_allclose(actual, expected, atol=1e-5, strict=True)
    read_tensor = open_weights(Checkpoint.resolve(tmp_path / "half"), ["model.encoder."])
    weight = read_tensor("layers.0.fc1.weight")
    assert np.shares_memory(weight, read_tensor("layers.0.fc1.weight"))


@pytest.mark.slow
def test_torch_weight_file_is_read(torch, random_whisper, tmp_path, clips):
    shutil.copy(random_whisper / "config.json", tmp_path)
    tensors = {key: torch.tensor(array) for key, array in make_whisper_tensors()[1].items()}
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    assert_allclose(embed_clips(tmp_path, clips), embed_clips(random_whisper, clips), atol=1e-4)


@pytest.mark.parametrize("n_shards", [1, 2])
def test_cached_commit_loads_without_a_request(hub_cache, random_whisper, clips, n_shards):
    snapshot = hub_cache / "models--owner--model" / "snapshots" / COMMIT
    write_random_whisper(snapshot, n_shards=n_shards)
    actual = embed_clips("owner/model", clips, revision=COMMIT)
    assert_array_equal(actual, embed_clips(random_whisper, clips))


def test_sharded_repository_is_downloaded_at_one_commit(hub_cache, monkeypatch, clips):
    remote = write_random_whisper(hub_cache / "remote", n_shards=2)
    (snapshot := hub_cache / COMMIT).mkdir()

    def download_file(name, filename, revision):
        assert revision == COMMIT or filename == "config.json"
        if not (remote / filename).exists():
            raise huggingface_hub.errors.RemoteEntryNotFoundError(filename, response=Mock())
        return shutil.copy(remote / filename, snapshot)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    assert_array_equal(embed_clips("owner/sharded", clips), embed_clips(remote, clips))


def test_missing_checkpoint_error_gives_the_download_command(hub_cache, monkeypatch, clips):
    error = huggingface_hub.errors.LocalEntryNotFoundError("offline")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=error))
    with pytest.raises(
        OSError,
        match=f"`hf download owner/absent config.json model.safetensors --revision {COMMIT}`",
    ):
        embed_clips("owner/absent", clips, revision=COMMIT)
    with pytest.raises(OSError, match="It is not a directory"):
        embed_clips(hub_cache / "absent", clips)


def test_only_other_precisions_and_devices_need_torch(monkeypatch, tmp_path, clips):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert np.isfinite(embed_clips(write_random_whisper(tmp_path), clips)).all()
    for parameters in {"precision": "bfloat16"}, {"device": "cuda"}:
        with pytest.raises(ImportError, match=r"pip install .*\[whisper\]"):
            embed_clips(tmp_path, clips, **parameters)


def test_directory_digest_is_that_of_released_models(tmp_path):
    (tmp_path / "config.json").write_bytes(b"{}")
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    assert Checkpoint.resolve(tmp_path).revision == (
        "sha256:a15eecc12dba289ba3ca14aad2412f7397763fbd58ba64064c1b1c4c673adf1f"
    )


def test_directory_may_move_but_not_change(tmp_path, clips):
    stage = WhisperEmbedding(write_random_whisper(tmp_path / "first"))
    vectors = stage.fit_transform(clips)
    shutil.move(tmp_path / "first", tmp_path / "second")
    with pytest.raises(ValueError, match="set `checkpoint` to its new path"):
        stage.transform(clips)
    assert_array_equal(stage.set_params(checkpoint=tmp_path / "second").transform(clips), vectors)

    weights = tmp_path / "second" / "model.safetensors"
    status = weights.stat()
    write_random_whisper(tmp_path / "second", seed=1)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ValueError, match="other weights"):
        stage.transform(clips)


@pytest.mark.parametrize("name", ["._config.json", "._model.safetensors", ".settings.json"])
def test_hidden_files_may_come_and_go(tmp_path, clips, name):
    stage = WhisperEmbedding(write_random_whisper(tmp_path))
    expected = stage.fit_transform(clips)
    (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert_array_equal(stage.transform(clips), expected)
    stage.fit(clips)
    (tmp_path / name).unlink()
    assert_array_equal(stage.transform(clips), expected)


def test_released_digest_of_a_directory_with_hidden_files_is_accepted(tmp_path):
    released = hashlib.sha256()
    for name in "._config.json", "config.json", "model.safetensors":
        (tmp_path / name).write_bytes(b"{}")
        released.update(name.encode() + hashlib.sha256(b"{}").digest())
    revision = f"sha256:{released.hexdigest()}"
    assert Checkpoint.resolve(tmp_path, revision) == Checkpoint.resolve(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(ValueError, match="other weights"):
        Checkpoint.resolve(tmp_path, revision)


@pytest.mark.parametrize("seed", [0, 1], ids=["same weights", "other weights"])
def test_directory_does_not_shadow_a_name_at_a_commit(hub_cache, monkeypatch, clips, seed):
    snapshot = write_random_whisper(hub_cache / "models--owner--model" / "snapshots" / COMMIT)
    stage = WhisperEmbedding("owner/model", revision=COMMIT)
    expected = stage.fit_transform(clips)
    monkeypatch.chdir(hub_cache)
    write_random_whisper(hub_cache / "owner" / "model", seed)
    assert_array_equal(stage.transform(clips), expected)
    assert_array_equal(stage.set_params(checkpoint=snapshot).transform(clips), expected)


@pytest.mark.slow
def test_transformers_reads_the_commit_of_a_shadowed_name(transformers, hub_cache, monkeypatch):
    write_random_whisper(hub_cache / "models--owner--model" / "snapshots" / COMMIT)
    write_checkpoint(
        hub_cache / "owner" / "model", {"model_type": "wav2vec2"}, make_whisper_tensors()[1]
    )
    monkeypatch.chdir(hub_cache)
    assert Checkpoint.resolve("owner/model", COMMIT).load("AutoConfig").model_type == "whisper"


@pytest.mark.parametrize("name", ["owner/model", "./moved"])
def test_downloaded_directory_is_its_commit_without_a_request(hub_cache, monkeypatch, clips, name):
    monkeypatch.chdir(hub_cache)
    directory = write_random_whisper(hub_cache / name)
    etag = hashlib.sha256((directory / "model.safetensors").read_bytes()).hexdigest()
    write_download_metadata(directory, "model.safetensors", COMMIT, etag)
    assert_array_equal(embed_clips(name, clips, revision=COMMIT), embed_clips(directory, clips))
    with pytest.raises(ValueError, match=f"--revision {COMMIT[::-1]} --local-dir"):
        embed_clips(directory, clips, revision=COMMIT[::-1])
    write_random_whisper(directory, seed=1)
    with pytest.raises(ValueError, match="other weights"):
        embed_clips(directory, clips, revision=COMMIT)


def test_overwrite_is_detected_where_ctime_is_the_creation_time(tmp_path, monkeypatch, clips):
    original_stat = Path.stat

    def stat_as_windows(path, **options):
        status = original_stat(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": 0})

    monkeypatch.setattr(Path, "stat", stat_as_windows)
    stage = WhisperEmbedding(write_random_whisper(tmp_path)).fit(clips)
    write_random_whisper(tmp_path, seed=1)
    with pytest.raises(ValueError, match="other weights"):
        stage.transform(clips)


@pytest.mark.parametrize("failing_file", ["config.json", "model.safetensors"])
@pytest.mark.parametrize(
    "error", [httpx2.RemoteProtocolError, httpx2.ReadTimeout, httpx2.DecodingError, RuntimeError]
)
def test_interrupted_download_raises_os_error(hub_cache, monkeypatch, clips, failing_file, error):
    remote = write_random_whisper(hub_cache / "remote")
    (snapshot := hub_cache / COMMIT).mkdir()

    def download_file(name, filename, revision):
        if filename == failing_file:
            raise error("connection closed")
        return shutil.copy(remote / filename, snapshot)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    command = f"`hf download owner/cut config.json model.safetensors --revision {COMMIT}`"
    with pytest.raises(OSError, match=f"{command}.*connection closed"):
        embed_clips("owner/cut", clips, revision=COMMIT)


def test_restored_checkpoint_is_mapped_again(tmp_path, clips):
    stage = WhisperEmbedding(write_random_whisper(tmp_path / "model"))
    expected = stage.fit_transform(clips)
    weights = tmp_path / "model" / "model.safetensors"
    backup = shutil.copy(weights, tmp_path)
    with weights.open("r+b") as file:
        file.seek(-20_000, os.SEEK_END)
        file.write(bytes(20_000))
        file.seek(10_000)
        file.write(bytes(20_000))
    shutil.move(backup, weights)
    assert_array_equal(stage.transform(clips), expected)


def test_new_weights_invalidate_cached_embeddings(tmp_path, clips):
    first, second = (
        embed_clips(write_random_whisper(tmp_path / "model", seed), clips, memory=tmp_path)
        for seed in (0, 1)
    )
    assert abs(first - second).max() > 0.01


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "wav2vec2"}, "a wav2vec2 model, not a Whisper model"),
        ({"activation_function": "relu"}, "activation_function='relu'"),
        ({"encoder_layers": 6}, "lacks the tensor 'layers.3"),
    ],
)
def test_unsupported_config_raises(tmp_path, clips, config, message):
    valid_config, tensors = make_whisper_tensors()
    with pytest.raises(ValueError, match=message):
        embed_clips(write_checkpoint(tmp_path, valid_config | config, tensors), clips)


@pytest.mark.parametrize("size", [0, 4, 100, 100_000])
def test_truncated_weights_raise(tmp_path, clips, size):
    os.truncate(write_random_whisper(tmp_path) / "model.safetensors", size)
    with pytest.raises(OSError, match=r"model\.safetensors' is not a valid safetensors file"):
        embed_clips(tmp_path, clips)


def test_incomplete_directory_raises(tmp_path, clips):
    with pytest.raises(ValueError, match=r"no config\.json"):
        embed_clips(tmp_path, clips)
    (write_random_whisper(tmp_path) / "model.safetensors").unlink()
    with pytest.raises(OSError, match="all that `save_pretrained` writes"):
        embed_clips(tmp_path, clips)


@pytest.mark.slow
def test_pickle_contains_the_commit_and_no_weights(clips):
    stage = WhisperEmbedding("openai/whisper-tiny")
    vectors = stage.fit_transform(clips)
    pickled = pickle.dumps(stage)
    assert re.fullmatch("[0-9a-f]{40}", stage.revision_)
    assert len(pickled) < stage.scale_.nbytes + 5000
    assert_array_equal(pickle.loads(pickled).transform(clips), vectors)
    with pytest.raises(OSError, match=f"--revision {stage.revision_}"):
        stage.set_params(checkpoint="openai/whisper-base").transform(clips)

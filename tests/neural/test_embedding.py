"""The cache key of a `NeuralEmbedding`."""

from functools import partial

from fishervoice import WhisperEmbedding
from tests.neural.checkpoints import write_random_whisper


def make_function(module):
    def embed(*arguments):
        return arguments

    embed.__module__ = module
    return embed


def test_a_key_names_nested_functions_by_module_and_not_by_address(tmp_path):
    stage = WhisperEmbedding(write_random_whisper(tmp_path)).fit_without_clips()

    def compute_key(embedder):
        stage._make_embedder = lambda checkpoint: embedder
        return stage.get_clip_function().get_key()

    embedders = [
        partial(make_function(outer), partial(make_function(inner), size))
        for outer, inner, size in ["aa1", "aa1", "ba1", "ab1", "aa2"]
    ]
    keys = list(map(compute_key, embedders))
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4

"""Small checkpoints with random weights. Whisper's are written without torch."""

import json

import numpy as np
from safetensors.numpy import save_file

N_UNITS = 40
N_LANGUAGES = 5
ENCODER_WIDTH = 32


def make_whisper_tensors(seed=0, *, n_layers=3, n_mel_bands=80, prefix="model.encoder."):
    """Return the config and the float32 tensors of an encoder and, with "model.", a decoder."""
    width, start_token = 24, 3
    config = {
        "model_type": "whisper",
        "d_model": width,
        "encoder_layers": n_layers,
        "encoder_attention_heads": 4,
        "encoder_ffn_dim": N_UNITS,
        "num_mel_bins": n_mel_bands,
        "decoder_layers": 2,
        "decoder_attention_heads": 4,
        "decoder_ffn_dim": N_UNITS,
        "decoder_start_token_id": start_token,
        "pad_token_id": 0,
        "vocab_size": start_token + 1 + N_LANGUAGES + 1507,
    }
    layer_shapes = {f"self_attn.{role}_proj": (width, width) for role in ("q", "k", "v", "out")}
    layer_shapes |= {"fc1": (N_UNITS, width), "fc2": (width, N_UNITS)}
    layer_shapes |= {"self_attn_layer_norm": (width,), "final_layer_norm": (width,)}
    shapes = {"conv1": (width, n_mel_bands, 3), "conv2": (width, width, 3), "layer_norm": (width,)}
    for index in range(n_layers):
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer_shapes.items()}

    rng = np.random.default_rng(seed)
    tensors = _draw_tensors(rng, prefix, shapes, {"embed_positions": (1500, width)})
    if prefix == "model.encoder.":
        layer_shapes |= {name.replace("self", "encoder"): s for name, s in layer_shapes.items()}
        shapes = {f"layers.{i}.{name}": s for i in range(2) for name, s in layer_shapes.items()}
        tables = {"embed_positions": (448, width), "embed_tokens": (config["vocab_size"], width)}
        tensors |= _draw_tensors(rng, "model.decoder.", shapes | {"layer_norm": (width,)}, tables)
    return config, tensors


def _draw_tensors(rng, prefix, module_shapes, table_shapes):
    tensors = {f"{name}.weight": rng.normal(0, 0.1, shape) for name, shape in table_shapes.items()}
    for name, shape in module_shapes.items():
        tensors[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        if not name.endswith("k_proj"):
            tensors[f"{name}.bias"] = rng.normal(0, 0.2, shape[0])
    return {prefix + name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def write_checkpoint(directory, config, tensors, *, n_shards=1):
    """Write the files of `save_pretrained`, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    if n_shards == 1:
        save_file(tensors, directory / "model.safetensors", {"format": "pt"})
        return directory
    weight_map = {key: f"model-{index % n_shards}.safetensors" for index, key in enumerate(tensors)}
    for filename in set(weight_map.values()):
        shard = {key: tensor for key, tensor in tensors.items() if weight_map[key] == filename}
        save_file(shard, directory / filename)
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return directory


def write_random_whisper(directory, seed=0, *, n_shards=1, **options):
    """Write a checkpoint of `make_whisper_tensors`, and return `directory`."""
    return write_checkpoint(directory, *make_whisper_tensors(seed, **options), n_shards=n_shards)


def write_random_encoder(directory, model_type="wav2vec2"):
    """Write a four-layer speech encoder with transformers, and return `directory`."""
    import torch
    import transformers

    sizes = {"hidden_size": ENCODER_WIDTH, "num_hidden_layers": 4, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8}
    extractor = transformers.SeamlessM4TFeatureExtractor()
    if model_type == "wav2vec2":
        sizes["conv_dim"], extractor = [8] * 7, transformers.Wav2Vec2FeatureExtractor()
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    extractor.save_pretrained(directory)
    return directory

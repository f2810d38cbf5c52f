"""Train the weights of `fishervoice.VoiceActivityDetector`.

Run `python examples/reproduce/train_vad.py DATA_DIRECTORY` with torch and espeak-ng installed.
`DATA_DIRECTORY` holds the benchmarks' `speech/` and `sounds/`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from vad_corpus import load_corpus
from vad_mixtures import N_FRAMES, MixtureSampler

from fishervoice.vad._features import N_FEATURES
from fishervoice.vad._network import DILATIONS, WEIGHTS_PATH

N_MIXTURES = 75_000
CYCLES = [(10_000, 0.02), (2_500, 0.005)]  # the number of updates and the initial learning rate
N_CHANNELS = 40
BATCH_SIZE = 64
FEATURE_MEAN, FEATURE_STD = -4.5, 1.3


class Network(nn.Module):
    """The trainable equivalent of `fishervoice.vad._network.compute_logits`."""

    def __init__(self):
        super().__init__()
        self.input = nn.Linear(2 * N_FEATURES, N_CHANNELS)
        self.layers = nn.ModuleList(
            nn.Linear(3 * N_CHANNELS, N_CHANNELS, bias=False) for _ in DILATIONS
        )
        self.output = nn.Linear(N_CHANNELS, 2)

    def forward(self, features):
        features = (features - FEATURE_MEAN) / FEATURE_STD
        hidden = self.input(features.reshape(len(features), -1, 2 * N_FEATURES))
        for dilation, layer in zip(DILATIONS, self.layers, strict=True):
            padded = functional.pad(hidden, (0, 0, dilation, dilation))
            taps = [padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]]
            hidden = hidden + layer(torch.cat(taps, dim=2)).relu()
        return self.output(hidden).flatten(1)

    @torch.no_grad()
    def export_weights(self):
        """Return NumPy weights, with the feature scaling folded into the input layer."""
        input_weight = self.input.weight.T / FEATURE_STD
        weights = {
            "input_weight": input_weight,
            "input_bias": self.input.bias - FEATURE_MEAN * input_weight.sum(dim=0),
            "hidden_weights": torch.stack([layer.weight.T for layer in self.layers]),
            "output_weight": self.output.weight.T,
            "output_bias": self.output.bias,
        }
        return {name: tensor.detach().numpy().copy() for name, tensor in weights.items()}


def generate_dataset(corpus, n_mixtures, rng):
    """Return float16 features `(n_mixtures, N_FRAMES, N_FEATURES)` and their frame labels."""
    sampler = MixtureSampler(corpus, rng)
    features = np.empty((n_mixtures, N_FRAMES, N_FEATURES), np.float16)
    labels = np.empty((n_mixtures, N_FRAMES), np.float16)
    for index in range(n_mixtures):
        features[index], labels[index] = sampler.sample_mixture()
    return features, labels


def augment_features(features, rng):
    """Apply a random smooth equalizer to each mixture's bands."""
    n_bands = N_FEATURES - 1
    cosines = np.cos(np.outer(np.arange(1, 9), np.linspace(0, np.pi, n_bands))) / np.c_[2:10]
    gains = torch.from_numpy(rng.normal(0, 0.6, (len(features), 1, 8)) @ cosines).float()
    bands = features[..., :-1].exp()
    equalized = bands * gains.exp()
    equalized *= bands.sum(dim=2, keepdim=True) / equalized.sum(dim=2, keepdim=True)
    return torch.cat([equalized.log(), features[..., -1:]], dim=2)


def sample_batch(features, labels, indices, rng):
    """Return augmented mixtures. Some batches are cropped, and some slowed at constant pitch."""
    n_frames = N_FRAMES - 2 if rng.random() < 0.9 else 2 * rng.integers(10, 40)
    features, labels = (torch.from_numpy(array[indices]).float() for array in (features, labels))
    if rng.random() < 0.25:
        length = int(N_FRAMES * rng.uniform(1, 1.9))
        features = functional.interpolate(features.mT, length, mode="linear").mT
        labels = functional.interpolate(labels[:, None], length, mode="nearest-exact")[:, 0]
    start = rng.integers(labels.shape[1] - n_frames + 1)
    frames = slice(start, start + n_frames)
    return augment_features(features[:, frames], rng), labels[:, frames]


def compute_losses(logits, labels):
    """Return each mixture's cross-entropy over the frames whose label is not NaN."""
    # With little or no speech in a clip, one error decides whether the clip gets a language.
    n_speech_frames = (labels == 1).sum(dim=1, keepdim=True)
    weights = ~labels.isnan() * torch.where(n_speech_frames > 0, 1, 3)
    weights = weights * torch.where(labels == 1, (100 / n_speech_frames).clamp(1, 4), 1)
    return functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(), weights, reduction="none"
    ).mean(dim=1)


def train_network(network, features, labels, n_updates, learning_rate, rng):
    """Run one cycle of updates, with a learning rate that decays linearly to zero."""
    matrices = [network.input.weight, *(layer.weight for layer in network.layers)]
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    optimizers = [
        torch.optim.Muon(matrices, lr=learning_rate, weight_decay=0.03, ns_steps=4),
        torch.optim.AdamW(others, lr=0.15 * learning_rate),
    ]
    schedules = [torch.optim.lr_scheduler.LinearLR(o, 1, 0, n_updates) for o in optimizers]
    losses = np.ones(len(features))
    for update in range(1, n_updates + 1):
        # Mixtures with a high last loss are drawn more often; the cap limits label noise.
        priorities = np.clip(losses, 0.02, 0.25)
        indices = rng.choice(len(features), BATCH_SIZE, p=priorities / priorities.sum())
        batch_features, batch_labels = sample_batch(features, labels, indices, rng)
        batch_losses = compute_losses(network(batch_features), batch_labels)
        network.zero_grad()
        batch_losses.mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        losses[indices] = batch_losses.detach().numpy()
        if update % 500 == 0:
            print(f"update {update}: mean loss {losses.mean():.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    rng = np.random.default_rng(0)
    dataset = generate_dataset(load_corpus(parser.parse_args().data_directory), N_MIXTURES, rng)
    torch.manual_seed(0)
    network = Network()
    for n_updates, learning_rate in CYCLES:
        train_network(network, *dataset, n_updates, learning_rate, rng)
    np.savez(WEIGHTS_PATH, **network.export_weights())


if __name__ == "__main__":
    main()

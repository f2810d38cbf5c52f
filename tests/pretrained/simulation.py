"""Embeddings drawn from the bundled "base" model, which need no network."""

import numpy as np

from fishervoice.pretrained._weights import load_model


def draw_embeddings(languages, *, seed=0, duration=4.0, shift=0.0):
    """Return a vector for each language. A code that the model lacks gets a random mean.

    `shift` moves every language, by that fraction of the means' std, in a direction of its own.
    """
    model, rng, blocks = load_model("base"), np.random.default_rng(seed), []
    for classifier in model.classifiers:
        means = dict(zip(model.codes[classifier.classes_], classifier.means_, strict=True))
        stds, rows = classifier.means_.std(axis=0), []
        for language in languages:
            offset = stds * np.random.default_rng(list(language.encode())).normal(size=len(stds))
            mean = means[language] + shift * offset if language in means else offset
            noise = np.sqrt(classifier.noise_variance_) * rng.normal(size=len(stds))
            rows.append(classifier.center_ + mean + noise)
        blocks.append(np.copysign(np.abs(rows) ** (1 / classifier.power), rows))
    return np.hstack([*blocks, [[0, duration]] * len(languages)], dtype=np.float32)

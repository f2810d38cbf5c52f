"""Rebuild NAME-encoder.npz, the first stage of a model of `load_pretrained`, on a CPU.

    python examples/reproduce/train_encoder_classifier.py DATA_DIRECTORY NAME CACHE_DIRECTORY

train_pretrained.py is the second stage. DATA_DIRECTORY holds speech/ and sounds/, as
FISHERVOICE_DATA does, and docs/model-card.md describes the method. Embedding takes nearly all the
time: minutes for base, and hours for large.
"""

from functools import partial

import numpy as np
from pretrained_corpus import embed_part, parse_arguments, partition_clips, resolve_checkpoint

from fishervoice import CosineClassifier
from fishervoice.neural import embed_speech, read_encoder_bias
from fishervoice.pretrained import ENCODERS
from fishervoice.pretrained._weights import (
    COMPRESSION_EXPONENT,
    QUANTIZATION_STEP,
    WEIGHTS_DIRECTORY,
)

MAX_CROPS = {"base": 4, "small": 4, "large": 1}
BETWEEN_WEIGHTS = {"base": 0, "small": 10, "large": 10}
N_COMPONENTS = 256
SHRINKAGE = 0.65
NUISANCE_LABEL = "nuisance"


def pool_crops(part):
    """Return one compressed vector for each clip, and its language."""
    order = np.argsort(part.clip_indices, kind="stable")
    vectors, weights = part.vectors[order], part.durations[order, None].astype(np.float32)
    compressed = np.copysign(np.abs(vectors) ** COMPRESSION_EXPONENT, vectors)
    starts = np.unique(part.clip_indices[order], return_index=True)[1]
    sums = np.add.reduceat(weights * compressed, starts)
    return sums / np.add.reduceat(weights, starts), part.languages[order][starts]


def assemble_training_set(fleurs, development, additional, accented):
    """Return the vectors and labels of FLEURS and of the other corpora, in FLEURS's conditions."""
    X, y = fleurs
    means = {language: X[y == language].mean(axis=0) for language in np.unique(y)}

    def compute_deviations(vectors, languages):
        return vectors - np.array([means[language] for language in languages])

    # Without this, a language with Common Voice clips attracts that corpus's other clips.
    corpus_offset = compute_deviations(*development).mean(axis=0)
    common_voice = np.vstack([development[0], additional[0]]) - corpus_offset
    # Accents should enter the covariance and no mean, so they form a class that is then dropped.
    deviations = compute_deviations(*accented) / 2**0.5
    nuisance = X.mean(axis=0) + np.vstack([deviations, -deviations])
    labels = np.concat([y, development[1], additional[1], [NUISANCE_LABEL] * len(nuisance)])
    return np.vstack([X, common_voice, nuisance]), labels


def fit_arrays(X, y, between_weight):
    """Return the quantized arrays of a classifier of compressed vectors."""
    classifier = CosineClassifier(SHRINKAGE, n_components=N_COMPONENTS).fit(X, y)
    classifier = classifier.select_classes(y[y != NUISANCE_LABEL])
    # A few units vary greatly between languages, and would otherwise dominate every cosine.
    variances = classifier.noise_variance_ + between_weight * classifier.means_.var(axis=0)
    noise_std = np.sqrt(variances * np.mean(classifier.noise_variance_ / variances))
    return {
        "classes": np.array(classifier.classes_.tolist()),
        "center": classifier.center_,
        "noise_std": noise_std,
        "means": np.rint(classifier.means_ / noise_std / QUANTIZATION_STEP).astype(np.int16),
        "components": np.rint(classifier.components_ / noise_std / QUANTIZATION_STEP).astype(
            np.int16
        ),
        "mean_error": classifier.reference_error_,
    }


def main():
    data_directory, name, cache_directory = parse_arguments(__doc__)
    checkpoint, layers = resolve_checkpoint(name), ENCODERS[name].layers
    embed, rows = partial(embed_speech, checkpoint, layers, False), partition_clips(data_directory)

    def embed_clips(part, cuts):
        indexed_rows, directory = list(enumerate(rows[part])), cache_directory / f"{name}-encoder"
        return pool_crops(embed_part(embed, data_directory, directory, indexed_rows, cuts))

    X, y = assemble_training_set(
        embed_clips("fleurs", range(MAX_CROPS[name])),
        *(embed_clips(part, ["whole"]) for part in ("development", "additional", "accented")),
    )
    np.savez_compressed(
        WEIGHTS_DIRECTORY / f"{name}-encoder.npz",
        encoder_bias=read_encoder_bias(checkpoint, layers[0]),
        **fit_arrays(X, y, BETWEEN_WEIGHTS[name]),
    )


if __name__ == "__main__":
    main()

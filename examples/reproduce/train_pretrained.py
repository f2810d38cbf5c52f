"""Rebuild a bundled model of `load_pretrained`, on a CPU.

    python examples/reproduce/train_pretrained.py DATA_DIRECTORY NAME [--memory CACHE_DIRECTORY]

DATA_DIRECTORY holds speech/ and sounds/, as FISHERVOICE_DATA does. docs/model-card.md describes the
method. Embedding takes nearly all the time: minutes for base, and hours for large.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from pretrained_corpus import embed_clips
from scipy.optimize import minimize
from scipy.special import log_softmax

from fishervoice import CosineClassifier, OpenSetCalibration, WhisperEmbedding
from fishervoice.calibration._step import compute_duration_basis
from fishervoice.classifiers._pretrained import POWER, WEIGHTS_DIRECTORY, PretrainedWeights


class Settings(NamedTuple):
    checkpoint: str
    revision: str
    layers: tuple[int, int]
    max_crops: int
    between_weight: float


MODELS = {
    "base": Settings(
        "openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb", (3, 5), 4, 0
    ),
    "small": Settings(
        "openai/whisper-small", "973afd24965f72e36ca33b3055d56a652f456b4d", (6, 9), 4, 10
    ),
    "large": Settings(
        "openai/whisper-large-v3-turbo",
        "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
        layers=(21, 24),
        max_crops=1,
        between_weight=10,
    ),
}
N_COMPONENTS = 256
SHRINKAGE = 0.65
MAX_DURATION = 8.0  # seconds; few development clips are longer
NUISANCE_LABEL = "nuisance"


def pool_crops(part):
    """Return one compressed vector for each clip, and its language."""
    compressed = np.copysign(np.abs(part.vectors) ** POWER, part.vectors)
    starts = np.unique(part.clip_indices, return_index=True)[1]
    weights = part.durations[:, None].astype(np.float32)
    sums = np.add.reduceat(weights * compressed, starts)
    return sums / np.add.reduceat(weights, starts), part.languages[starts]


def assemble_training_set(parts, development_languages):
    """Return the vectors and labels of FLEURS and of the other corpora, in FLEURS's conditions."""
    names = "fleurs", "development", "additional", "accented"
    fleurs, development, additional, accented = (pool_crops(parts[name]) for name in names)
    development = [column[np.isin(development[1], development_languages)] for column in development]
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


def fit_weights(X, y, embedding, between_weight):
    """Return the uncalibrated weights of a classifier of compressed vectors."""
    classifier = CosineClassifier(SHRINKAGE, n_components=N_COMPONENTS).fit(X, y)
    classifier = classifier.select_classes(y[y != NUISANCE_LABEL])
    # A few units vary greatly between languages, and would otherwise dominate every cosine.
    variances = classifier.noise_variance_ + between_weight * classifier.means_.var(axis=0)
    classifier.noise_variance_ = variances * np.mean(classifier.noise_variance_ / variances)
    return PretrainedWeights.from_classifier(classifier, embedding)


def cross_fit_scores(parts, embedding, between_weight):
    """Score each development clip with a model that knows its language from FLEURS alone."""
    vectors, languages = parts["development"].vectors, parts["development"].languages
    folds, fold_scores = np.unique(languages, return_inverse=True)[1] % 2, []
    for fold in 0, 1:
        X, y = assemble_training_set(parts, languages[folds != fold])
        weights = fit_weights(X, y, embedding, between_weight)
        fold_scores.append(weights.build_classifier(embedding).decision_function(vectors))
    return np.choose(folds[:, None], fold_scores)


def compute_log_posteriors(scales, scores, durations):
    basis = compute_duration_basis(durations, MAX_DURATION)
    return log_softmax((basis @ scales)[:, None] * scores, axis=1)


def fit_calibration(scores, codes, durations):
    """Return the scales for short and long speech, and the coefficients of the open set."""

    def compute_loss(scales):
        return -compute_log_posteriors(scales, scores, durations)[range(len(codes)), codes].sum()

    scales = minimize(compute_loss, [30, 30], bounds=[(0, None)] * 2).x
    log_posteriors = compute_log_posteriors(scales, scores, durations)
    return scales, OpenSetCalibration().fit(log_posteriors, codes, durations).coef_


def train_model(name, parts, embedding):
    between_weight, development = MODELS[name].between_weight, parts["development"]
    X, y = assemble_training_set(parts, development.languages)
    weights = fit_weights(X, y, embedding, between_weight)
    scales, coef = fit_calibration(
        cross_fit_scores(parts, embedding, between_weight),
        np.searchsorted(weights.classes, development.languages),
        development.durations,
    )
    weights = weights._replace(
        calibration_scales=scales, open_set_coef=coef, max_duration=MAX_DURATION
    )
    np.savez_compressed(WEIGHTS_DIRECTORY / f"{name}.npz", **weights._asdict())

    test = parts["test"]
    is_fleurs_only = ~np.isin(test.languages, development.languages)
    for model in fit_weights(*pool_crops(parts["fleurs"]), embedding, between_weight), weights:
        predictions = model.build_classifier(embedding).predict(test.vectors)
        is_correct = predictions == test.languages
        print(
            f"{len(model.classes)} languages: {is_correct.mean():.1%} of the test clips, "
            f"{is_correct[is_fleurs_only].mean():.1%} of those without development clips"
        )


def make_embedding(settings):
    """Return a fitted stage whose output is not scaled."""
    embedding = WhisperEmbedding(
        settings.checkpoint, revision=settings.revision, layers=settings.layers, precision="float32"
    )
    return embedding._fit_without_clips()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("--memory", help="a directory that keeps the embeddings between runs")
    arguments = parser.parse_args()
    settings = MODELS[arguments.name]
    embedding = make_embedding(settings)
    parts = joblib.Memory(arguments.memory, verbose=0).cache(embed_clips)(
        embedding, arguments.data_directory, settings.max_crops
    )
    train_model(arguments.name, parts, embedding)


if __name__ == "__main__":
    main()

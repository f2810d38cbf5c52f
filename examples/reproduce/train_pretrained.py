"""Rebuild NAME.npz, the second stage of a model of `load_pretrained`, and print its accuracy.

    python examples/reproduce/train_pretrained.py DATA_DIRECTORY NAME CACHE_DIRECTORY

It starts from the file of train_encoder_classifier.py, and "large" also from the model "small".
docs/model-card.md describes the method. Embedding takes up to an hour or two on one core.
"""

import json
from functools import partial

import numpy as np
from pretrained_corpus import (
    TEST_LISTS,
    embed_part,
    parse_arguments,
    partition_clips,
    read_table,
    resolve_checkpoint,
)
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.utils import Bunch

from fishervoice import CosineClassifier, OpenSetCalibration, get_language_table
from fishervoice.neural import EXACT, embed_speech
from fishervoice.pretrained import ENCODERS, compute_population_priors
from fishervoice.pretrained._embedding import SETTLED_PROBABILITY
from fishervoice.pretrained._weights import (
    ANCHOR_KEYS,
    QUANTIZATION_STEP,
    WEIGHTS_DIRECTORY,
    append_large_encoder,
    build_encoder_classifier,
    build_model,
    read_arrays,
    read_scale,
)

N_RECENT_CLIPS = 896  # 21 of each language
N_LARGE_CLIPS = 40  # for two weights
N_FOLDS = 3
KNOTS = np.array([0.3, 1, 3, 6])  # seconds of speech; no trial is longer
ANCHOR_SHRINKAGE = 0.1
MARGIN_FRACTION = 0.25  # half of the 0.5 of Gaussian logits, since each margin rests on 8 clips
INITIAL_WEIGHTS = np.outer([28, 8, 16, 2, 0.5], np.ones(len(KNOTS)))
N_WEIGHTS = len(INITIAL_WEIGHTS)
PENALTY = 4  # keeps the weights near those values where there are few trials
LOGITS = slice(-101, -2)
CODES = get_language_table()["code"]


def select_rows(part, rows):
    return Bunch(**{key: column[rows] for key, column in part.items()})


def join_parts(*parts):
    return Bunch(**{key: np.concat([part[key] for part in parts]) for key in parts[0]})


def embed_rows(name, data_directory, cache_directory, indexed_rows, cut):
    """Return `embed_part` as `PretrainedEmbedding` scales it, with each language's index as `y`.

    Training crops go through the exact network. Whole clips are tests, and take the shortcuts.
    """
    shortcuts = ENCODERS[name].shortcuts if cut == "whole" else EXACT
    network = resolve_checkpoint(name), ENCODERS[name].layers, name != "large"
    embed = partial(embed_speech, *network, shortcuts=shortcuts)
    directory = cache_directory / name / ("" if shortcuts == EXACT else str(tuple(shortcuts)))
    part = embed_part(embed, data_directory, directory, indexed_rows, [cut])
    part.vectors[:, : ENCODERS[name].n_features] /= read_scale(name)
    part.y = np.searchsorted(CODES, part.languages)
    return part


def read_tokens(name):
    """Return each language's index among the decoder's logits, or -1."""
    path = resolve_checkpoint(name).fetch_file("generation_config.json")
    token_ids = json.loads(path.read_bytes())["lang_to_id"]
    codes, first_id = get_language_table()["whisper_code"], min(token_ids.values())
    return np.array([token_ids[f"<|{code}|>"] - first_id if code else -1 for code in codes])


def fit_classifiers(name, anchors, recent):
    """Return the arrays of an uncalibrated model whose means are updated with `recent`."""
    prior = build_encoder_classifier(read_arrays(f"{name}-encoder"))
    encoder = prior.add_classes(recent.vectors[:, : prior.n_features_in_], recent.y)
    changes = encoder.means_.copy()
    changes[np.isin(encoder.classes_, prior.classes_)] -= prior.means_
    anchor = CosineClassifier(ANCHOR_SHRINKAGE).fit(anchors.vectors[:, LOGITS], anchors.y)
    tokens, offsets = read_tokens(name), -anchor.center_
    # A language that Whisper knows poorly has a low logit on its own clips, so it gets more.
    rows = np.flatnonzero(tokens[anchor.classes_] >= 0)
    margins = anchor.means_[rows, tokens[anchor.classes_[rows]]]
    offsets[tokens[anchor.classes_[rows]]] -= MARGIN_FRACTION * (margins - margins.mean())
    anchor = anchor.add_classes(recent.vectors[:, LOGITS], recent.y)
    return {
        "encoder_classes": encoder.classes_,
        "encoder_mean_changes": np.rint(changes / QUANTIZATION_STEP).astype(np.int16),
        "encoder_mean_errors": encoder.mean_errors_,
        **{f"anchor_{key}": getattr(anchor, f"{key}_") for key in ANCHOR_KEYS},
        "tokens": tokens,
        "token_offsets": offsets,
        "knots": KNOTS,
        "weights": INITIAL_WEIGHTS,
        "open_set_coef": np.zeros(3),
    }


def cross_fit_sources(name, anchors, recent, trials, extend=lambda model: model):
    """Score each trial with a model that has no `recent` clip of its language or speaker."""
    folds = np.searchsorted(np.unique(recent.y), trials.y) % N_FOLDS
    sources = []
    for fold in range(N_FOLDS):
        training = select_rows(recent, ~np.isin(recent.y, trials.y[folds == fold]))
        model = extend(build_model(name, fit_classifiers(name, anchors, training)))
        sources.append(model.score_sources(trials.vectors))
    return np.choose(folds[:, None], sources)


def compute_loss(model, sources, trials):
    """Return the cross-entropy, with the languages that Whisper lacks at their true fraction."""
    lacks_token = model.tokens[trials.y] < 0
    weights = np.where(lacks_token, np.mean(model.tokens < 0), np.mean(model.tokens >= 0))
    weights /= np.bincount(lacks_token)[lacks_token.astype(int)]
    log_posteriors = log_softmax(model.fuse_sources(sources, trials.vectors[:, -1]), axis=1)
    return -np.average(log_posteriors[np.arange(len(trials.y)), trials.y], weights=weights)


def train_model(name, anchors, recent, trials):
    """Return the arrays of a calibrated model, and the trials' held-out log-likelihoods."""
    arrays = fit_classifiers(name, anchors, recent)
    model, sources = build_model(name, arrays), cross_fit_sources(name, anchors, recent, trials)

    def unpack_values(values):
        # Each log weight is linear in the log duration, plus one curve that all share.
        offset, levels, slopes, curve = np.split(values, np.cumsum([1, N_WEIGHTS, N_WEIGHTS]))
        logs = levels[:, None] + np.outer(slopes, np.log(KNOTS / KNOTS[-2])) + curve
        weights = INITIAL_WEIGHTS * np.exp(logs)
        return {"weights": weights, "token_offsets": np.exp(offset) * model.token_offsets}

    def compute_objective(values):
        loss = compute_loss(model._replace(**unpack_values(values)), sources, trials)
        return loss + PENALTY * values @ values / len(trials.y)

    start = np.zeros(1 + 2 * N_WEIGHTS + len(KNOTS))
    fitted = unpack_values(minimize(compute_objective, start, method="L-BFGS-B", tol=1e-4).x)
    scores = model._replace(**fitted).fuse_sources(sources, trials.vectors[:, -1])
    open_set = OpenSetCalibration().fit(scores, trials.y, trials.vectors[:, -1])
    return arrays | fitted | {"open_set_coef": open_set.coef_}, scores


def prepend_large(embed_large, rows, part, scores, cut, limit=None):
    """Return `part` with the large encoder's activations for its first `limit` unsettled clips."""
    is_unsettled = softmax(scores, axis=1).max(axis=1) < SETTLED_PROBABILITY
    indices = part.clip_indices[is_unsettled][:limit].tolist()
    activations = np.zeros((len(scores), ENCODERS["large"].n_features), np.float32)
    if indices:
        large = embed_large([(index, rows[index]) for index in indices], cut)
        activations[np.isin(part.clip_indices, large.clip_indices)] = large.vectors
    return Bunch(**part | {"vectors": np.hstack([activations, part.vectors])})


def fit_large_weights(small, anchors, recent, trials):
    """Return the two weights that fuse `small` with the large encoder on the unsettled `trials`."""
    extend = partial(append_large_encoder, weights=np.ones(2))
    sources = cross_fit_sources("small", anchors, recent, trials, extend)

    def compute_objective(values):
        model = extend(small)._replace(large_weights=np.exp(values) / 2)
        return compute_loss(model, sources, trials) + values @ values / len(trials.y)

    return np.exp(minimize(compute_objective, np.zeros(2), method="L-BFGS-B").x) / 2


def report_accuracy(description, scores, y):
    figures = []
    for priors in compute_population_priors(), np.ones(len(CODES)):
        posteriors = softmax(scores + np.log(priors), axis=1)
        accuracy, confidence = (
            np.mean(posteriors.argmax(axis=1) == y),
            posteriors.max(axis=1).mean(),
        )
        figures.append(f"{accuracy:.1%}, mean probability {confidence:.2f}")
    print(f"{description}, {len(y)} clips: {figures[0]}; at equal priors {figures[1]}", flush=True)


def main():
    data_directory, name, cache_directory = parse_arguments(__doc__)
    small_name = "small" if name == "large" else name
    rows = partition_clips(data_directory)
    rows["recent"] = rows["recent"][:N_RECENT_CLIPS]
    embed_large = partial(embed_rows, "large", data_directory, cache_directory)

    def embed_clips(part, cut):
        indexed_rows = list(enumerate(rows[part]))
        return embed_rows(small_name, data_directory, cache_directory, indexed_rows, cut)

    anchors, recent = embed_clips("anchors", 0), embed_clips("recent", 0)
    trials = join_parts(recent, embed_clips("rare", 0), embed_clips("recent", "excerpt"))
    arrays, scores = train_model(small_name, anchors, recent, trials)
    model = build_model(small_name, arrays)
    if name == "large":
        held_out = scores[: len(recent.y)]
        part = prepend_large(embed_large, rows["recent"], recent, held_out, 0, N_LARGE_CLIPS)
        unsettled = select_rows(part, part.vectors[:, : ENCODERS["large"].n_features].any(axis=1))
        arrays = {"weights": fit_large_weights(model, anchors, recent, unsettled)}
    np.savez_compressed(WEIGHTS_DIRECTORY / f"{name}.npz", **arrays)

    # The speakers of common-voice24 may recur in the test, so its languages get another model.
    languages = [row.language for row in rows["test"]]
    others = (select_rows(part, ~np.isin(part.languages, languages)) for part in (recent, trials))
    held_out_model = build_model(small_name, train_model(small_name, anchors, *others)[0])
    for key in *TEST_LISTS, "test", "rare-test":
        part, tested = embed_clips(key, "whole"), held_out_model if key == "test" else model
        scores = tested.compute_log_likelihoods(part.vectors)[:, :-1]
        if name == "large":
            part = prepend_large(embed_large, rows[key], part, scores, "whole")
            large = append_large_encoder(tested, arrays["weights"])
            scores = large.compute_log_likelihoods(part.vectors)[:, :-1]
        # A clip without detected speech is an error.
        all_scores, y = np.zeros((len(rows[key]), len(CODES))), np.full(len(rows[key]), -1)
        all_scores[part.clip_indices], y[part.clip_indices] = scores, part.y
        table = read_table(data_directory / "speech" / "calls.tsv") if key == "calls" else []
        kinds = np.array([row["kind"] for row in table] or ["all"] * len(y))
        for kind in np.unique(kinds):
            report_accuracy(f"{key}, {kind}", all_scores[kinds == kind], y[kinds == kind])


if __name__ == "__main__":
    main()

"""Tiny saved models, trained on the bundled synthetic sample, that every later release must open.

    python tests/stored/models.py check    open all saved models and compare their scores
    python tests/stored/models.py write    add those that the current format's directory lacks

`write` never replaces a model. Once a release has saved a format, its files stay as they are.
This script needs only the installed package; a model whose extra is absent is skipped.
"""

import argparse
import json
import warnings
from copy import copy
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import soundfile
from sklearn.frozen import FrozenEstimator

import fishervoice as fv
from fishervoice._base.migrations import FORMAT_VERSION

HERE = Path(__file__).parent
EXTRAS = {"pocketsphinx": "pocketsphinx", "w2v-bert": "transformers"}
EXTRAS |= dict.fromkeys(["whisper", "whisper-cohort", "pretrained"], "huggingface_hub")
# Fractions of the scores' std. Rounding differs between libraries and processors, and can change
# a token on a decoder's best path or one of a frame's top Gaussians. Embeddings depend on the
# edges of the speech regions.
TOLERANCE = 1e-3
DISCRETE_TOLERANCE = 5e-2
MIN_CORRELATION, FORMAT_1_TOLERANCE = 0.99, 0.3


@cache
def get_training_set():
    """Return 18 clips, with languages and speakers as the corpus readers give them."""
    clips, languages, speakers = (column[::2] for column in fv.datasets.load_sample())
    chosen = (speakers < "voice06") & (languages != "fi")
    return clips[chosen], languages[chosen], speakers[chosen]


@cache
def get_test_clips():
    """Return decoded clips, so that the outputs do not depend on the package's Opus decoder."""
    clips, _, speakers = fv.datasets.load_sample()
    return [soundfile.read(path, dtype="float32") for path in clips[speakers == "voice20"][::2]]


def _shrink_model(model):
    """Make every stage small, and train without augmentation."""
    sizes = {"M": 4, "R": 4, "rank": 2, "n_units": 8, "max_clips": 4, "max_rows": 0}
    sizes |= {"n_components": 6, "neighbours": 1}
    changes = {
        key: sizes[name]
        for key, value in model.get_params().items()
        if (name := key.split("__")[-1]) in sizes and (value or name != "n_components")
    }
    return model.set_params(**changes)


def _fit_pipeline(system, published=None, *, stride=1, **parameters):
    model = _shrink_model(fv.make_pipeline(system, published=published)).set_params(**parameters)
    return model.fit(*(column[::stride] for column in get_training_set()[:2]))


def _fit_verifier(system, published=None, *, fit=None, **options):
    if system in ("atvs1", "atvs2", "atvs4"):
        options["tokenizers"] = [fv.HMMTokenizer(random_state=seed) for seed in range(2)]
    model = _shrink_model(fv.make_verifier(system, published=published, **options))
    return model.fit(*get_training_set(), **(fit or {}))


def _make_partner_scores(count):
    return np.sin(np.arange(3.0 * count)).reshape(count, 3)


def _fit_frozen_ubm():
    return _fit_pipeline("dot-scoring", ubm=FrozenEstimator(_fit_pipeline("dot-scoring")["ubm"]))


def _fit_transcribed():
    clips, languages, _ = get_training_set()
    model = _shrink_model(fv.make_pipeline("phone-svm")).set_params(tokenizer__n_iter=2)
    # Made-up phones: only the stored form matters here.
    phones = [list("abcabd"[index % 3 :]) for index in range(len(clips))]
    return model.fit(clips, languages, tokenizer__transcriptions=phones)


def _load_small_pretrained():
    """Return the model "base" with most of its encoder classifier zeroed, so that it compresses."""
    verifier = fv.load_pretrained("base", unknown_label="other")
    model = verifier.estimators_["estimator"]["classifier"].model_
    encoder, anchors = model["classifiers"]
    encoder = copy(encoder)
    is_kept = np.isin(model["codes"][encoder.classes_], ["de", "en", "es", "fi"])
    encoder.means_ = np.where(is_kept[:, None], encoder.means_, 0)
    encoder.components_ = encoder.components_[:1]
    model["classifiers"] = [encoder, anchors]
    return verifier.select_languages(["de", "en", "es"], unknown_label="other")


TRAINERS = {
    "fishervoice": lambda: _fit_pipeline("fishervoice"),
    "fishervoice-published": lambda: _fit_pipeline("fishervoice", "clean"),
    "nmfvoice": lambda: _fit_pipeline("nmfvoice"),
    "nmfvoice-published": lambda: _fit_pipeline("nmfvoice", "clean"),
    "dot-scoring": lambda: _fit_pipeline("dot-scoring"),
    "dot-scoring-published": lambda: _fit_pipeline("dot-scoring", True),
    "supervector-svm": lambda: _fit_pipeline("supervector-svm"),
    "supervector-svm-published": lambda: _fit_pipeline("supervector-svm", True),
    "ivector": lambda: _fit_pipeline("ivector"),
    "phone-svm": lambda: _fit_pipeline("phone-svm"),
    "phone-svm-published": lambda: _fit_pipeline("phone-svm", True),
    "phone-svm-transcribed": _fit_transcribed,
    "pocketsphinx": lambda: _fit_pipeline(
        "phone-svm", tokenizer=fv.PocketsphinxTokenizer(), ngrams__order=2
    ),
    "whisper": lambda: _fit_pipeline(
        "whisper", embedding=fv.WhisperEmbedding("openai/whisper-tiny", precision="float32")
    ),
    "w2v-bert": lambda: _fit_pipeline(
        "w2v-bert",
        stride=3,
        embedding=fv.TransformersEmbedding(
            "facebook/wav2vec2-base-960h", layers=(1, 1), precision="float32"
        ),
    ),
    "pretrained": _load_small_pretrained,
    "frozen-ubm": _fit_frozen_ubm,
    "verifier": lambda: _fit_verifier("fishervoice"),
    "verifier-open-set": lambda: _fit_verifier(["nmfvoice", "ivector"], unknown_label="other"),
    "verifier-conditions": lambda: _fit_verifier("ivector", fit={"conditions": ["a", "b"] * 9}),
    "verifier-partner": lambda: _fit_verifier(
        "ivector", fit={"extra_scores": _make_partner_scores(18)}
    ),
    "atvs1": lambda: _fit_verifier("atvs1"),
    "atvs2": lambda: _fit_verifier("atvs2"),
    "atvs3": lambda: _fit_verifier("atvs3"),
    "atvs4": lambda: _fit_verifier("atvs4"),
    "atvs2-published": lambda: _fit_verifier("atvs2", True),
}


def can_run(name):
    return name not in EXTRAS or find_spec(EXTRAS[name]) is not None


def predict_outputs(model):
    """Return a model's scores and languages for four clips of a held-out speaker."""
    clips = get_test_clips()
    partner = getattr(model, "partner_columns_", None)
    options = {"extra_scores": _make_partner_scores(len(clips))} if partner else {}
    scores = getattr(model, "llr", model.decision_function)(clips, **options)
    return {"scores": scores.tolist(), "languages": model.predict(clips, **options).tolist()}


def assert_same_outputs(model, path):
    """Raise an AssertionError unless `model` gives the outputs stored beside `path`."""
    expected, actual = json.loads(path.with_suffix(".json").read_text()), predict_outputs(model)
    if path.parent.name == "format1":  # its outputs come from another speech detector
        scores = [np.ravel(outputs["scores"]) for outputs in (actual, expected)]
        assert np.corrcoef(scores)[0, 1] > MIN_CORRELATION, path.stem
        np.testing.assert_allclose(*scores, 0, FORMAT_1_TOLERANCE * np.std(scores[1]))
        assert actual["languages"] == expected["languages"], path.stem
        return
    settings = model.get_params().items()
    discrete = any(
        key.endswith(("tokenizer", "__top", "checkpoint")) and value for key, value in settings
    )
    margin = (DISCRETE_TOLERANCE if discrete else TOLERANCE) * np.std(expected["scores"])
    np.testing.assert_allclose(actual["scores"], expected["scores"], 0, margin, err_msg=path.stem)
    best_two = np.sort(expected["scores"])[:, -2:]
    clear = np.diff(best_two)[:, 0] > 2 * margin
    np.testing.assert_array_equal(*(np.array(a["languages"])[clear] for a in (actual, expected)))


def list_saved_models(root=HERE):
    return sorted(root.glob("format*/*.joblib"))


def save_model(model, path):
    path.with_suffix(".json").write_text(json.dumps(predict_outputs(model)) + "\n")
    joblib.dump(model, path, compress=3)


def load_model(path):
    """Open a saved model, which needs no extra, and treat warnings as errors."""
    with warnings.catch_warnings(action="error"):
        # scikit-learn warns about each of its own objects from another release. This one only
        # holds a stage.
        warnings.filterwarnings("ignore", "Trying to unpickle estimator FrozenEstimator ")
        return joblib.load(path)


def write_models(root):
    directory = root / f"format{FORMAT_VERSION}"
    directory.mkdir(parents=True, exist_ok=True)
    for name, train in TRAINERS.items():
        path = directory / f"{name}.joblib"
        if not path.exists() and can_run(name):
            save_model(train(), path)
            print(f"wrote {name}: {path.stat().st_size / 1000:.0f} kB")


def check_models(root):
    paths = list_saved_models(root)
    if not paths:
        raise SystemExit(f"There are no saved models in {root}.")
    for path in paths:
        model = load_model(path)
        if can_run(path.stem):
            assert_same_outputs(model, path)
        print(f"{path.parent.name}/{path.stem}:", "same" if can_run(path.stem) else "skipped")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["write", "check"])
    parser.add_argument("root", nargs="?", type=Path, default=HERE, help="holds format<N>/")
    arguments = parser.parse_args()
    {"write": write_models, "check": check_models}[arguments.action](arguments.root)


if __name__ == "__main__":
    main()

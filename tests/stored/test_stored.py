"""Saved models: those of earlier releases, and those that this one saves."""

import io
import os
import pickle
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import fishervoice as fv
from fishervoice._base import stage
from fishervoice.recipes._pipelines import PIPELINE_BUILDERS
from tests.stored import models

CURRENT = models.HERE / f"format{stage.FORMAT_VERSION}"
PUBLIC = {f"fishervoice.{name}" for name in fv.__all__}
ALLOWED = PUBLIC | {
    "builtins.str",
    "sklearn.frozen._frozen.FrozenEstimator",
    "numpy.dtype",
    "numpy.ndarray",
}
ALLOWED |= {
    f"numpy.{core}.multiarray.{name}"
    for core in ("core", "_core")
    for name in ("_reconstruct", "scalar")
}
parametrize_recipes = pytest.mark.parametrize("name", models.TRAINERS)


def require_extra(name):
    if not models.can_run(name):
        pytest.skip(f"needs {models.EXTRAS[name]}")


@cache
def get_trained_model(name):
    require_extra(name)
    return models.TRAINERS[name]()


@cache
def get_trained_outputs(name):
    return models.predict_outputs(get_trained_model(name))


def list_pickled_names(stored):
    """Return the classes and functions that a pickle calls for."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(stored)).load()
    return names


def make_case(path):
    marks = [pytest.mark.slow] * (path.stem in models.EXTRAS)
    return pytest.param(path, id=f"{path.parent.name}/{path.stem}", marks=marks)


@pytest.mark.parametrize("path", [make_case(path) for path in models.list_saved_models()])
def test_a_saved_model_opens_and_gives_its_stored_outputs(path):
    model = models.load_model(path)
    require_extra(path.stem)
    models.assert_same_outputs(model, path)


def collect_arrays(value):
    """Return the bytes of every numeric array inside `value`."""
    if isinstance(value, np.ndarray):
        return set() if value.dtype == object else {value.tobytes()}
    if isinstance(value, BaseEstimator):
        value = vars(value)
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name != "margins_"]  # of the old detector
    return set().union(*map(collect_arrays, value)) if isinstance(value, list | tuple) else set()


@pytest.mark.parametrize(
    "path", sorted(models.HERE.glob("format1/*.joblib")), ids=lambda path: path.stem
)
def test_migration_keeps_every_fitted_array(path):
    with mock.patch.object(stage, "migrate_state"):
        stored = collect_arrays(models.load_model(path))
    assert stored
    assert stored <= collect_arrays(models.load_model(path))


def test_a_changed_model_is_detected():
    model = models.load_model(CURRENT / "fishervoice.joblib").set_params(ubm__relevance=16)
    with pytest.raises(AssertionError, match="fishervoice"):
        models.assert_same_outputs(model, CURRENT / "fishervoice.joblib")


def test_every_format_and_recipe_has_a_small_saved_model():
    formats = {path.parent.name for path in models.list_saved_models()}
    assert formats == {f"format{number + 1}" for number in range(stage.FORMAT_VERSION)}
    saved = {path.stem for path in CURRENT.glob("*.joblib")}
    assert saved == set(models.TRAINERS) >= {*PIPELINE_BUILDERS, "atvs1", "atvs2", "atvs3", "atvs4"}
    assert sum(path.stat().st_size for path in CURRENT.iterdir()) < 1.5e6


@pytest.mark.slow
@pytest.mark.parametrize("library", ["joblib", "skops.io"])
def test_a_newer_format_raises(library, tmp_path, monkeypatch):
    store, model = pytest.importorskip(library), models.load_model(CURRENT / "verifier.joblib")
    current = stage.FORMAT_VERSION
    with monkeypatch.context() as patch:
        patch.setattr(stage, "FORMAT_VERSION", current + 1)
        store.dump(model, tmp_path / "model")
    options = {} if store is joblib else {"trusted": list(PUBLIC)}
    message = f"format {current + 1} by a newer fishervoice.*up to {current}. Upgrade"
    with pytest.raises(ValueError, match=message):
        store.load(tmp_path / "model", **options)


@pytest.mark.slow
@parametrize_recipes
def test_a_pickle_names_only_public_classes_and_holds_nothing_of_the_clips(name):
    model = get_trained_model(name)
    get_trained_outputs(name)  # whatever predicting leaves behind would be saved too
    stored = pickle.dumps(model, protocol=4)
    assert list_pickled_names(stored) - ALLOWED == set()
    clip = Path(models.get_training_set()[0][0])
    for trace in ".ogg", "voice0", str(clip.parents[2]):
        assert trace.encode() not in stored
        assert trace.encode("utf-32-le") not in stored  # as NumPy holds text
    assert clip.read_bytes()[1000:1032] not in stored
    # The training clips take over 1 MB as samples, and about as much as frames.
    assert len(stored) < 160_000 or name == "pretrained"  # it has no training clips here


@pytest.mark.slow
@parametrize_recipes
def test_skops_opens_a_model_trusting_only_public_classes(name):
    skops = pytest.importorskip("skops.io")
    model = get_trained_model(name)
    loaded = skops.loads(skops.dumps(model), trusted=list(PUBLIC))
    assert loaded.classes_.dtype == model.classes_.dtype
    assert models.predict_outputs(loaded) == get_trained_outputs(name)


@pytest.mark.slow
def test_a_new_process_in_another_directory_gives_the_same_outputs(tmp_path):
    (directory := tmp_path / "models" / CURRENT.name).mkdir(parents=True)
    names = [name for name in models.TRAINERS if name not in models.EXTRAS]
    for name in names:
        models.save_model(get_trained_model(name), directory / f"{name}.joblib")
    script = shutil.copy(models.__file__, directory.parent)
    (empty := tmp_path / "empty").mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(fv.__file__).parents[1])}
    command = [sys.executable, script, "check"]
    output = subprocess.check_output(command, cwd=empty, env=environment, text=True)
    assert output.count(": same") == len(names)
    assert list(empty.iterdir()) == []


@pytest.mark.slow
def test_a_loaded_verifier_needs_neither_its_cache_nor_its_clips(tmp_path):
    clips, languages, speakers = models.get_training_set()
    (work := tmp_path / "work").mkdir()
    copies = [shutil.copy(clip, work / f"{index}.ogg") for index, clip in enumerate(clips)]
    model = clone(get_trained_model("atvs2"))
    memory_names = [name for name in model.get_params() if name.endswith("memory")]
    stages = [name for name in memory_names if name.count("__") != 1]  # not Pipeline's own
    model.set_params(**dict.fromkeys(stages, work / "cache")).fit(copies, languages, speakers)
    stored = pickle.dumps(model, protocol=4)
    assert any((work / "cache").rglob("*.npy"))
    shutil.rmtree(work)
    assert list_pickled_names(stored) - ALLOWED == set()
    scores = [
        models.predict_outputs(each)["scores"]
        for each in (pickle.loads(stored), get_trained_model("atvs2"))
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert not work.exists()

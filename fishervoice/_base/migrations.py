"""The stored format: one function for each version upgrades an estimator's state to the next."""

from importlib import import_module
from typing import Any

import numpy as np

type State = dict[str, Any]

FORMAT_VERSION = 3


def _migrate_format_1(class_names: set[str], state: State) -> None:
    if "MFCCFeaturizer" in class_names:
        state["compression"] = 0.0
    if "TwoDFisherVoice" in class_names:
        state["whitening"] = 0.0
    if "SpeechPipeline" in class_names:
        state["noise"] = 0.0
    if "BiasCorrectedClassifier" in class_names and "classes_" in state:
        state["biases_"] = np.zeros(len(state["classes_"]))
    if "SpeechPipeline" in class_names and state["transform_input"] is None:
        state["transform_input"] = ("X_val",)
    if "LanguageVerifier" in class_names and "back_end_" in state:
        del state["margins_"]  # thresholds of the energy-based speech detection
        state["partner_headers_"] = {}
        for name in "back_end_", "partner_back_end_":
            state[name] = state[name] and _convert_back_end(state[name])


def _create_estimator(class_name: str, **state: Any) -> Any:
    """Return a public estimator from its format 2 `state`, as unpickling would."""
    estimator = object.__new__(getattr(import_module("fishervoice"), class_name))
    estimator.__setstate__(state | {"_format_version": 2})
    return estimator


def _convert_back_end(stored: State) -> Any:
    """Convert format 1's dict of arrays to a `BackEnd`."""
    tnorm, max_duration, steps = stored["tnorm"], stored["longest"], []

    def add_step(class_name: str, **state: Any) -> None:
        steps.append(_create_estimator(class_name, **state))

    if "anchors" in stored:
        fitted = {"coef_": stored["anchors"], "standardization_": stored["anchor_standard"]}
        add_step("AnchorFusion", tnorm=tnorm, random_state=0, **fitted)
    if "joint" in stored:
        fitted = dict(zip(["scales_", "coef_"], stored["joint"], strict=True))
        add_step("LogisticFusion", columns=stored["columns"], max_duration_=max_duration, **fitted)
    if "detectors" in stored:
        add_step("DetectorCalibration", random_state=0, coef_=stored["detectors"])
    add_step("OpenSetCalibration", coef_=stored["open_set"], max_duration_=max_duration)
    return _create_estimator(
        "BackEnd",
        inputs=stored["groups"],
        columns=stored["columns"],
        fusion="anchor-svm" if "anchors" in stored else "logistic",
        calibration="per-language" if "detectors" in stored else "joint",
        tnorm=tnorm,
        random_state=0,
        standardizations_=stored["standards"],
        steps_=steps,
    )


def _migrate_format_2(class_names: set[str], state: State) -> None:
    if "BackEnd" in class_names:
        state |= {"calibrated": False} | ({"min_duration_": 0.0} if "steps_" in state else {})
    if "LanguageVerifier" in class_names and "back_end_" in state:
        state |= {"priors_": None, "language_names_": None}
        state.setdefault("partner_headers_", {})  # a pretrained verifier had none
    if "WhisperEmbedding" in class_names:
        state |= {"decoder": False, "detect_speech": True}
        state |= {"decoder_": False} if "scale_" in state else {}


_MIGRATIONS = {1: _migrate_format_1, 2: _migrate_format_2}


def migrate_state(estimator_class: type, state: State, version: int) -> None:
    """Upgrade `state`, stored in format `version`, to `FORMAT_VERSION` in place."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {estimator_class.__name__} was saved in format {version} by a newer "
            f"fishervoice; this release reads formats up to {FORMAT_VERSION}. Upgrade fishervoice."
        )
    for stored_version in range(version, FORMAT_VERSION):
        _MIGRATIONS[stored_version]({base.__name__ for base in estimator_class.__mro__}, state)

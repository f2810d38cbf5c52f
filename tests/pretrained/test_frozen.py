"""A verifier around a frozen `PretrainedClassifier`, whose languages may differ from those of y."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from fishervoice import LanguageVerifier, PretrainedClassifier
from tests.pretrained.simulation import draw_embeddings


@pytest.mark.parametrize("languages", ["de es fr", "ar de es", "ar de es fr", "ar de"])
def test_scores_are_matched_to_languages_by_label(languages):
    trained, y = np.repeat(["de", "es", "fr"], 2), np.repeat(languages.split(), 12)
    frozen = FrozenEstimator(PretrainedClassifier().fit(draw_embeddings(trained), trained))
    verifier = LanguageVerifier(frozen).fit(draw_embeddings(y, seed=1), y)
    assert verifier.classes_.tolist() == languages.split()
    assert verifier.score(draw_embeddings(y, seed=2), y) > 0.9

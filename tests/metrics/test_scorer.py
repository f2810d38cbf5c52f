import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fishervoice.metrics import cavg, cavg_scorer, detection_llr


class Verifier(GaussianNB):
    def llr(self, X):
        # Shifted, so that its decisions are not those of `predict`, even with two languages.
        return detection_llr(self.predict_log_proba(X)) + 1


def make_dataset(n_languages):
    y = np.arange(120) % n_languages
    X = np.eye(n_languages)[y] + np.random.default_rng(0).normal(size=(120, n_languages))
    return X, np.array(["es", "gl", "pt"])[y]


@pytest.mark.parametrize("n_languages", [2, 3])
def test_a_pipeline_is_scored_on_its_predictions(n_languages):
    X, y = make_dataset(n_languages)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    error = 1 - balanced_accuracy_score(y, model.predict(X))
    assert cavg_scorer(model, X, y) == pytest.approx(-n_languages / (2 * (n_languages - 1)) * error)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("n_languages", [2, 3])
def test_a_search_over_a_verifier_is_scored_on_its_llrs(n_languages, routing):
    X, y = make_dataset(n_languages)
    grid = {"var_smoothing": [1e6, 1e-9]}
    search = GridSearchCV(Verifier(), grid, scoring=cavg_scorer, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):
        search.fit(X, y, groups=np.arange(120) // 6)
        expected = -cavg(y, search.best_estimator_.llr(X))
        assert search.score(X, y) == cavg_scorer(search, X, y) == expected
    assert cavg_scorer(FrozenEstimator(search), X, y) == expected
    assert search.best_params_ == {"var_smoothing": 1e-9}


def test_a_language_that_training_lacked_is_out_of_set():
    X, y = make_dataset(3)
    model = LogisticRegression().fit(X[y != "pt"], y[y != "pt"])
    closed = cavg_scorer(model, X[y != "pt"], y[y != "pt"])
    # Each out-of-set clip is a false alarm of one of the two detectors.
    assert cavg_scorer(model, X, y) == pytest.approx(0.8 * closed - 0.2 * 0.5)


def test_an_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        cavg_scorer(GridSearchCV(Verifier(), {}), *make_dataset(2))

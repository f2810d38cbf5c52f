import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from fishervoice import metrics
from fishervoice.metrics import detection_llr


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(
    arrays(float, (3, 4), elements=st.floats(-200, 200), fill=st.nothing()),
    arrays(int, 4, elements=st.integers(0, 3), fill=st.nothing()).filter(np.any),
)
def test_llr_follows_the_formula(scores, priors):
    actual = detection_llr(scores, priors)
    for target in range(4):
        others = np.delete(priors, target)
        others = others if others.any() else np.ones(3)
        mixture = np.exp(np.delete(scores, target, axis=1)) @ others / others.sum()
        assert_allclose(actual[:, target], scores[:, target] - np.log(mixture), atol=1e-9)


def test_extreme_values_do_not_overflow():
    assert_allclose(detection_llr(np.full((1, 100), 1e300)), 0, atol=1e-12)
    assert_allclose(detection_llr([[1e5, 0, 0]]), [[1e5, np.log(2) - 1e5, np.log(2) - 1e5]])
    assert_allclose(detection_llr([[1e300, 1, 0]], [0, 1, 1]), [[1e300, 1, -1]])
    assert_allclose(detection_llr([[0, -np.inf]]), [[np.inf, -np.inf]])


@pytest.mark.parametrize(
    ("scores", "priors", "message"),
    [
        ([1, 2], None, "shape"),
        ([[1]], None, "two or more"),
        ([[1, 2], [np.nan, 0]], None, "Row 1"),
        ([[1, 2], [np.inf, 0]], None, "Row 1"),
        ([[1, 2], [-np.inf, 0]], [1, 0], "Row 1 is -inf"),
        ([[1, 2]], [1, 1, 1], "priors must have shape"),
        ([[1, 2]], [0, 0], "not all 0"),
        ([[1, 2]], [2, -1], "0 or more"),
    ],
)
def test_invalid_input_raises(scores, priors, message):
    with pytest.raises(ValueError, match=message):
        detection_llr(scores, priors)


@pytest.mark.parametrize("total", [1, 0.8], ids=["closed set", "open set"])
def test_probabilities_are_an_error_where_logarithms_are_needed(total):
    y, p = [0, 1, 2] * 2, total * np.tile(0.1 + 0.7 * np.eye(3), (2, 1))
    functions = [metrics.cavg, metrics.cllr, metrics.cavg_by_pair, metrics.evaluation_report]
    functions.append(lambda y, llr: metrics.compare_systems(y, llr, llr))
    for function in functions:
        with pytest.raises(ValueError, match=r"pass detection_llr\(np\.log\(p\)\)"):
            function(y, p)
    with pytest.raises(ValueError, match="as probabilities do"):
        metrics.cllr([0, 1], [0.2, 0.9])
    with pytest.raises(ValueError, match=r"pass np\.log\(p\)"):
        metrics.multiclass_cllr(y, p)
    assert metrics.cavg(y, detection_llr(np.log(p))) == metrics.cavg(y, p > 0.5) == 0
    assert metrics.eer(y, p) == metrics.min_cavg(y, p) == metrics.min_cllr(y, p) == 0

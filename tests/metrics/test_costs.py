import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss

from fishervoice.metrics import (
    cavg,
    cavg_by_pair,
    cllr,
    eer,
    min_cavg,
    min_cavg_by_pair,
    min_cllr,
    multiclass_cllr,
)
from tests.corpora import DATA, needs_data

METRICS = [cavg, min_cavg, cllr, min_cllr, eer]
Y, LLR = ["es", "gl", "gl", "es"], np.array([[2.0, -2], [-1, 1], [1, -1], [0.5, 0.2]])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def generate_trials(draw):
    """Clips of every language, perhaps some out of set, and scores with many ties."""
    n_languages = draw(st.integers(2, 4))
    y = np.array(
        [*range(n_languages), *draw(st.lists(st.integers(0, n_languages + 1), max_size=10))]
    )
    llr = (
        draw(arrays(int, (len(y), n_languages), elements=st.integers(-4, 4), fill=st.nothing())) / 2
    )
    return y, llr, list(range(n_languages))


def compute_nist_average(y, labels, miss, false_alarm):
    out_of_set = ~np.isin(y, labels)
    prior = 0.2 if out_of_set.any() else 0
    total = 0
    for target in labels:
        total += 0.5 * miss[y == target, target].mean()
        for other in set(labels) - {target}:
            total += (0.5 - prior) / (len(labels) - 1) * false_alarm[y == other, target].mean()
        if prior:
            total += prior * false_alarm[out_of_set, target].mean()
    return total / len(labels)


def list_thresholds(llr):
    return [-np.inf, *np.unique(llr)]


@needs_data
def test_cavg_equals_nists_script():
    table = pd.read_csv(DATA / "reference" / "cavg_trials.tsv", sep="\t")
    closed = table[table.language != "french"]
    assert cavg(table.language, table.iloc[:, 2:]) == pytest.approx(0.2307, abs=5e-5)
    assert cavg(closed.language, closed.iloc[:, 2:]) == pytest.approx(0.2605, abs=5e-5)


@needs_data
def test_binary_metrics_equal_bob_and_llreval():
    with np.load(DATA / "reference" / "binary_scores.npz") as file:
        scores = np.r_[file["target"], file["nontarget"]]
        y = np.arange(len(scores)) < len(file["target"])
    actual = [metric(y, scores) for metric in (cllr, min_cllr, eer)]
    assert_allclose(actual, [3.618335, 0.403062, 0.116364], atol=1e-6)


@seeded
@given(generate_trials())
def test_actual_costs_follow_the_formula(case):
    y, llr, labels = case
    assert cavg(*case) == pytest.approx(compute_nist_average(y, labels, llr <= 0, llr > 0))
    bits = np.log2(1 + np.exp(-llr)), np.log2(1 + np.exp(llr))
    assert cllr(*case) == pytest.approx(compute_nist_average(y, labels, *bits))


@seeded
@given(generate_trials())
def test_min_cavg_is_the_best_of_all_thresholds(case):
    y, llr, labels = case
    best = min(
        compute_nist_average(y, labels, llr <= threshold, llr > threshold)
        for threshold in list_thresholds(llr)
    )
    assert min_cavg(*case) == pytest.approx(best)


@seeded
@given(generate_trials())
def test_min_cllr_is_the_cllr_of_isotonic_regression(case):
    y, llr, labels = case
    units = np.eye(llr.size).reshape(-1, *llr.shape)
    weights = [compute_nist_average(y, labels, unit, unit) for unit in units]
    is_target = np.equal.outer(y, labels).ravel()
    posterior = IsotonicRegression().fit(llr.ravel(), is_target, weights).predict(llr.ravel())
    true_posterior = np.where(is_target, posterior, 1 - posterior)
    assert min_cllr(*case) == pytest.approx(-np.log2(true_posterior) @ weights)
    assert min_cllr(*case) <= min(cllr(*case), 1) + 1e-12


@seeded
@given(generate_trials())
def test_eer_is_the_best_cost_at_the_worst_prior(case):
    y, llr, labels = case
    is_target = np.equal.outer(y, labels)
    rates = [
        ((llr[is_target] <= t).mean(), (llr[~is_target] > t).mean()) for t in list_thresholds(llr)
    ]
    priors = np.linspace(0, 1, 2001)
    assert eer(*case) == pytest.approx(
        (rates @ np.array([priors, 1 - priors])).min(0).max(), abs=5e-4
    )


@seeded
@given(generate_trials())
def test_pairs_follow_the_formula(case):
    y, llr, labels = case
    actual, best = np.full((2, len(labels), len(labels)), np.nan)
    for target, other in np.argwhere(~np.eye(len(labels), dtype=bool)):
        own, others = llr[y == target, target], llr[y == other, target]
        costs = [((own <= t).mean() + (others > t).mean()) / 2 for t in [0, *list_thresholds(llr)]]
        actual[target, other], best[target, other] = costs[0], min(costs)
    assert_allclose(cavg_by_pair(*case), actual, atol=1e-12)
    assert_allclose(min_cavg_by_pair(*case), best, atol=1e-12)


@seeded
@given(generate_trials())
def test_metrics_are_invariant_to_order_and_monotone_maps(case):
    y, llr, labels = case
    for metric in METRICS:
        assert metric(y[::-1], llr[::-1, ::-1], labels[::-1]) == pytest.approx(metric(*case))
    for metric in min_cavg, min_cllr, eer:
        assert metric(y, np.exp(llr), labels) == pytest.approx(metric(*case))


@seeded
@given(generate_trials())
def test_costs_are_invariant_to_clip_counts(case):
    y, llr, labels = case
    rows = np.r_[np.arange(len(y)), np.flatnonzero(y == 0)]
    for metric in cavg, min_cavg, cllr, min_cllr:
        assert metric(y[rows], llr[rows], labels) == pytest.approx(metric(*case))


def test_eer_interpolates_across_ties_in_any_order():
    # The tie joins the ROC points (miss 0, false alarm 2/3) and (1/2, 0).
    y, scores = np.array([0, 0, 0, 1, 1]), np.array([0, 1, 1, 1, 2])
    assert eer(y, scores) == eer(y[::-1], scores[::-1]) == pytest.approx(2 / 7)


def test_uninformative_scores():
    assert_allclose([m(Y, np.zeros((4, 2))) for m in METRICS], [0.5, 0.5, 1, 1, 0.5])


@pytest.mark.parametrize(("size", "present"), [(2, 2), (100, 100), (5, 3), (2, 1)])
def test_arg_max_decisions_cost_the_balanced_error_even_if_languages_are_absent(size, present):
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(present), rng.integers(present, size=500)]
    predictions = np.where(rng.random(len(y)) < 0.6, y, rng.integers(size, size=len(y)))
    error = np.mean(
        [np.mean(predictions[y == language] != language) for language in range(present)]
    )
    decisions = np.eye(size)[predictions]
    assert cavg(y, decisions, range(size)) == pytest.approx(size / (2 * (size - 1)) * error)
    assert min_cavg(y, decisions, range(size)) == pytest.approx(cavg(y, decisions, range(size)))


@pytest.mark.parametrize("metric", [cavg_by_pair, min_cavg_by_pair])
def test_pairs_with_an_absent_language_are_nan(metric):
    known = ~np.isnan(metric(Y, np.c_[LLR, LLR[:, 0]], ["es", "gl", "pt"]))
    assert np.argwhere(known).tolist() == [[0, 1], [1, 0]]


def test_out_of_set_prior():
    y, llr = ["es", "gl", "pt"], [[1, -1], [-1, 1], [np.inf, 1]]
    assert cavg(y, llr, ["es", "gl"]) == pytest.approx(0.2)
    assert cavg(y, llr, ["es", "gl"], out_of_set_prior=0.4) == pytest.approx(0.4)
    assert cllr(y, llr, ["es", "gl"], out_of_set_prior=0) == cllr(y[:2], llr[:2])
    with pytest.raises(ValueError, match="out_of_set_prior"):
        cavg(y, llr, ["es", "gl"], out_of_set_prior=0.6)


def test_infinite_scores():
    infinite = np.where(np.equal.outer(Y, ["es", "gl"]), np.inf, -np.inf)
    assert [metric(Y, infinite) for metric in METRICS] == [0] * 5
    assert [metric(Y, -infinite) for metric in METRICS] == [1, 0.5, np.inf, 1, 0.5]


def test_binary_trials_detect_the_second_label():
    scores = [-1, 2, -3, -4]
    assert cavg(Y, scores) == 0.25
    assert cavg(Y, scores, ["gl", "es"]) == 0.75


def test_multiclass_cllr():
    rng = np.random.default_rng(0)
    y, probabilities = rng.integers(3, size=40), rng.dirichlet(np.ones(3), size=40)
    expected = log_loss(y, probabilities, sample_weight=1 / np.bincount(y)[y]) / np.log(2)
    assert multiclass_cllr(y, np.log(probabilities) + 1e4) == pytest.approx(expected)
    assert multiclass_cllr([0, 1], [[0, -np.inf], [0, 0]]) == pytest.approx(0.5)
    with pytest.raises(ValueError, match="Row 1 of y_true is out of set"):
        multiclass_cllr([0, 7], np.zeros((2, 2)), [0, 1])


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_pandas_columns_are_matched_by_name(dtype):
    y = pd.Series(Y, index=[9, 3, 7, 1], dtype=dtype)
    table = pd.DataFrame({"gl": LLR[:, 1], "es": LLR[:, 0]})
    expected = cllr(Y, LLR)
    assert cllr(y, table) == pytest.approx(expected)
    assert cllr(y, table.assign(name="x"), ["es", "gl"]) == expected
    assert cllr(y, pd.DataFrame(LLR)) == expected


@pytest.mark.parametrize(
    ("y", "llr", "labels", "message"),
    [
        (Y, np.where(LLR == 0.2, np.nan, LLR), None, "row 3 for 'gl' is NaN"),
        (Y, [0, np.nan, 0, 0], None, "row 1 for 'gl' is NaN"),
        (Y, LLR[:3], None, r"shape \(3, 2\).* 4 clips"),
        (["es", "gl", "pt", "es"], LLR, None, "Pass labels="),
        (Y, [Y, Y], None, "table of numbers"),
        (Y, LLR, ["es", "es"], "'es' twice"),
        (Y, LLR[:, :1], ["es"], "two or more languages"),
        (Y, LLR, [0, 1], "No clip is in a language that was scored"),
        (["es", "GL ", "gl", "es"], LLR, ["es", "gl"], "'GL ' where labels has 'gl'"),
        (["es", "pt_BR", "es", "es"], LLR, ["es", "pt-BR"], "'pt_BR' where labels has"),
        ([0, "1", 1, 0], LLR, [0, 1], "'1' where labels has 1"),
        (["es", None, "gl", "es"], LLR, ["es", "gl"], "y_true .* row 1"),
        (["es", "gl", np.nan, "es"], LLR, ["es", "gl"], "y_true .* row 2"),
        (pd.array(["es", "gl", "gl", None]), LLR, ["es", "gl"], "y_true .* row 3"),
        ([], np.empty((0, 2)), ["es", "gl"], "one or more"),
        ([1, 1], [0.5, 2], [0, 1], "both labels"),
        (Y, pd.DataFrame(LLR, columns=["es", "pt"]), ["es", "gl"], "no column 'gl'"),
        (Y, pd.DataFrame(LLR, columns=["GL", "ES"]), ["es", "gl"], "no column 'es'"),
    ],
)
def test_invalid_input_raises(y, llr, labels, message):
    with pytest.raises(ValueError, match=message):
        cavg(y, llr, labels)

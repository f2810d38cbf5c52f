import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fishervoice.metrics import cavg, cllr, compare_systems
from tests.metrics.simulation import measure_coverage, simulate_systems


@pytest.fixture
def systems():
    return simulate_systems(np.random.default_rng(0), 3, 10)


@pytest.mark.parametrize("labels", [[0, 1, 2], [0, 1]], ids=["closed set", "open set"])
def test_table_equals_a_direct_paired_bootstrap(systems, labels):
    y, *scores, speakers = systems
    scores = [llr[:, labels] for llr in scores]

    def compute_metrics(llr, rows):
        accuracy = np.mean((llr.argmax(axis=1) == y)[rows][np.isin(y[rows], labels)])
        return np.array([accuracy, *(cost(y[rows], llr[rows], labels) for cost in (cavg, cllr))])

    table = compare_systems(y, *scores, labels, groups=speakers, n_resamples=30, random_state=3)
    baseline, candidate = (compute_metrics(llr, slice(None)) for llr in scores)
    differences = []
    for resample in np.random.default_rng(3).integers(30, size=(30, 30)):
        rows = np.concatenate([np.flatnonzero(speakers == speaker) for speaker in resample])
        differences.append(compute_metrics(scores[1], rows) - compute_metrics(scores[0], rows))
    margin = stats.t.ppf(0.975, 27) * np.sqrt(10 / 9) * np.std(differences, axis=0, ddof=1)
    difference = candidate - baseline
    actual = pd.DataFrame(table).set_index("metric")
    assert list(actual.index) == ["accuracy", "cavg", "cllr"]
    assert list(actual) == ["baseline", "candidate", "difference", "low", "high"]
    expected = [baseline, candidate, difference, difference - margin, difference + margin]
    assert_allclose(actual.T, expected, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("speakers_per_language", [4, 20])
def test_intervals_cover_the_true_difference(speakers_per_language):
    coverage = measure_coverage(4, speakers_per_language, n_repeats=300, n_resamples=100)
    assert_allclose(coverage, 0.95, atol=0.035)


def test_resampling_clips_undercovers_when_speakers_repeat():
    assert measure_coverage(4, 20, n_repeats=100, n_resamples=100, use_groups=False).max() < 0.9


def test_identical_systems_have_no_difference_in_any_column_order(systems):
    y, llr, _, speakers = systems
    baseline = pd.DataFrame(llr, columns=["es", "gl", "pt"])
    table = compare_systems(baseline.columns[y], baseline, baseline.iloc[:, ::-1], groups=speakers)
    assert_allclose([table["difference"], table["low"], table["high"]], 0, atol=1e-12)


def test_undefined_intervals_are_nan(systems):
    y, baseline, candidate, speakers = systems
    assert np.isnan(compare_systems(y, baseline, candidate, groups=y)["low"]).all()
    candidate[0, y[0]] = -np.inf
    for other in baseline, candidate:
        table = compare_systems(y, other, candidate, groups=speakers)
        assert_array_equal(np.isnan([table["low"], table["high"]]), [[False, False, True]] * 2)


def test_one_out_of_set_speaker_gives_finite_intervals(systems):
    y, baseline, candidate, speakers = systems
    y = np.where(speakers == 0, 9, y)
    table = compare_systems(y, baseline, candidate, [0, 1, 2], groups=speakers)
    assert (table["low"] < table["high"]).all()


def test_mismatched_input_raises(systems):
    y, baseline, candidate, _ = systems
    with pytest.raises(ValueError, match=r"(?s)need a row for each.*candidate_llr"):
        compare_systems(y, baseline, candidate[1:])
    with pytest.raises(ValueError, match=r"Only one of .* a column for 2"):
        compare_systems(y, baseline, pd.DataFrame(candidate[:, :2], columns=[1, 0]))
    with pytest.raises(ValueError, match="groups needs one value"):
        compare_systems(y, baseline, candidate, groups=[0, 1])
    with pytest.raises(ValueError, match="n_resamples"):
        compare_systems(y, baseline, candidate, n_resamples=0)

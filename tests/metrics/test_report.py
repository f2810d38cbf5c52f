import numpy as np
import pytest
from numpy.testing import assert_allclose

from fishervoice.metrics import cavg, cavg_by_pair, cllr, eer, evaluation_report, min_cavg, min_cllr

LABELS = [0, 1, 2]


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    y = np.arange(160) % 4
    return y, 2 * np.eye(4, 3)[y] - 1 + rng.normal(size=(160, 3))


def test_rows_equal_the_metrics(case):
    y, llr = case
    seconds = np.repeat([3, 9.9, 10, 30], 40)
    report = evaluation_report(y, llr, LABELS, durations=seconds, n_resamples=0)
    assert list(report.by_duration) == ["3-10 s", "10-30 s", "30+ s"]
    for row, mask in [
        (report.overall, y >= 0),
        (report.closed_set, y < 3),
        (report.by_duration["3-10 s"], seconds < 10),
    ]:
        for metric in cavg, min_cavg, cllr, min_cllr, eer:
            assert row[metric.__name__] == pytest.approx(metric(y[mask], llr[mask], LABELS))
        assert row["accuracy"] == pytest.approx(np.mean((llr.argmax(1) == y)[mask & (y < 3)]))
        assert (row["clips"], row["out_of_set"]) == (mask.sum(), (y[mask] == 3).sum())
    for key in "accuracy", "cavg", "cllr":
        mean = np.mean([row[key] for row in report.by_language.values()])
        assert mean == pytest.approx(report.overall[key])


def test_a_languages_cost_is_the_mean_of_its_pairs(case):
    y, llr = (array[case[0] < 3] for array in case)
    costs = [row["cavg"] for row in evaluation_report(y, llr).by_language.values()]
    assert_allclose(costs, np.nanmean(cavg_by_pair(y, llr), axis=1))


def test_intervals_equal_a_direct_bootstrap_of_speakers(case):
    y, llr = case
    speakers = np.arange(160) // 5  # each speaks several languages
    report = evaluation_report(y, llr, LABELS, groups=speakers, n_resamples=50, random_state=3)
    resamples = np.random.default_rng(3).integers(32, size=(50, 32))
    samples = [
        np.concatenate([np.flatnonzero(speakers == s) for s in resample]) for resample in resamples
    ]
    for metric in cavg, cllr:
        values = [metric(y[rows], llr[rows], LABELS) for rows in samples]
        expected = np.quantile(values, [0.025, 0.975])
        assert_allclose(report.overall[f"{metric.__name__}_interval"], expected)


def test_repeating_a_speakers_clips_does_not_narrow_the_intervals(case):
    y, llr = case
    rows = np.repeat(np.arange(160), 9)
    once = evaluation_report(y, llr, LABELS)
    repeated = evaluation_report(y[rows], llr[rows], LABELS, groups=rows)
    assert_allclose(repeated.overall["cavg_interval"], once.overall["cavg_interval"])
    assert "pass groups=" in str(once)
    assert "pass groups=" not in str(repeated)


def test_undefined_values_are_nan(case):
    y, llr = case
    llr = np.c_[llr, llr[:, 0]]
    llr[1, 1] = -np.inf
    groups = np.where(y == 0, -1, np.arange(160))
    report = evaluation_report(
        y, llr, [0, 1, 2, 9], groups=groups, durations=np.where(y == 3, 1, 5)
    )
    one_speaker, infinite, regular, absent = report.by_language.values()
    assert np.isnan(one_speaker["cavg_interval"]).all()
    assert infinite["cllr"] == report.overall["cllr"] == np.inf
    assert np.isnan(infinite["cllr_interval"]).all()
    assert np.isfinite(regular["cllr_interval"]).all()
    assert np.isnan([absent["cavg"], report.by_duration["0-3 s"]["cavg"]]).all()
    assert "nan" not in str(report)


def test_labels_are_escaped():
    labels = ["<script>&", "a\nb\x1b[2J\u202e", "日本語"]
    report = evaluation_report(labels * 2, np.tile(np.eye(3), (2, 1)), labels)
    assert "<script>" not in report._repr_html_()
    assert "<td>&lt;script&gt;&amp;</td>" in report._repr_html_()
    table = str(report).split("\n\n")[2].replace("日本語", "......").split("\n")
    assert table[3].startswith(r"a\nb\x1b[2J\u202e ")
    assert [len(line) for line in table] == [len(table[0])] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "groups .* 160 clips"),
        ({"groups": ["a"] * 159 + [None]}, "groups .* row 159"),
        ({"durations": [1, 2]}, "durations has shape"),
        ({"durations": [1] * 159 + [np.nan]}, "durations .* row 159"),
        ({"durations": [1] * 160, "duration_edges": (10, 3)}, "increasing"),
        ({"n_resamples": -1}, "n_resamples"),
    ],
)
def test_invalid_input_raises(case, options, message):
    with pytest.raises(ValueError, match=message):
        evaluation_report(*case, LABELS, **options)

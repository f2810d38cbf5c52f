from itertools import combinations

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import same_color
from numpy.testing import assert_allclose
from scipy.special import ndtr
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fishervoice import TwoDFisherVoice
from fishervoice.metrics import (
    ConfusionDisplay,
    DetDisplay,
    LanguageCostDisplay,
    ReliabilityDisplay,
    SpectrumDisplay,
    cavg_scorer,
    eer,
    evaluation_report,
)
from tests.metrics.simulation import simulate_systems

DISPLAYS = [DetDisplay, ReliabilityDisplay, LanguageCostDisplay, ConfusionDisplay]


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def make_calibrated_trials(n_clips):
    y = np.arange(n_clips) % 3
    return y, 4 * np.eye(3)[y] - 2 + 2 * np.random.default_rng(0).normal(size=(n_clips, 3))


def test_det_curves_share_axes():
    y, llr = make_calibrated_trials(300)
    first = DetDisplay.from_predictions(y, llr, name="all")
    second = DetDisplay.from_predictions(y == 0, llr[:, 0], ax=first.ax_)
    assert second.figure_ is first.figure_
    legend = [text.get_text() for text in first.ax_.get_legend().get_texts()]
    assert legend == [f"all (EER {eer(y, llr):.1%})", f"EER {eer(y == 0, llr[:, 0]):.1%}"]
    actual = np.mean(llr[y != 0, 0] > 0), np.mean(llr[y == 0, 0] <= 0)
    assert_allclose(second.actual, actual[::-1])
    assert np.isclose(ndtr(second.line_.get_xydata()), actual).all(axis=1).any()


def test_cost_bars_are_the_reports_costs_worst_first():
    y, llr = make_calibrated_trials(300)
    display = LanguageCostDisplay.from_predictions(y, llr, [0, 1, 7])
    rows = evaluation_report(y, llr, [0, 1, 7], n_resamples=0).by_language
    names = [int(text.get_text()) for text in display.ax_.get_yticklabels()]
    ends = [bar.get_x() + bar.get_width() for bar in display.ax_.containers[1]]
    assert_allclose(ends[:2], [rows[name]["cavg"] for name in names[:2]])
    assert ends[0] > ends[1]
    assert (names[2], display.ax_.texts[0].get_text()) == (7, " too few clips")


def get_bar_ends(ax, container):
    """Map the tick label nearest to each bar to the bar's end."""
    labels = [text.get_text() for text in ax.get_yticklabels()]
    return {labels[round(bar.get_center()[1])]: bar.get_x() + bar.get_width() for bar in container}


def test_cost_bars_on_shared_axes_keep_their_languages():
    ax = pyplot.subplots()[1]
    ax.set_title("kept")
    systems = {"a": 0.1, "b": 0.3, "c": 0.2}, {"d": 0.25, "b": 0.05, "a": 0.4}
    for costs in systems:
        halves = np.array(list(costs.values())) / 2
        LanguageCostDisplay(labels=[*costs], misses=halves, false_alarms=halves, cavg=0.2).plot(ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a", "b", "d", "c"]
    for costs, container in zip(systems, ax.containers[1::2], strict=True):
        assert get_bar_ends(ax, container) == pytest.approx(dict.fromkeys("abcd", 0) | costs)
    first, second = (container[0] for container in ax.containers[::2])
    assert first.get_y() + first.get_height() == pytest.approx(second.get_y())
    assert [text.get_text() for text in ax.texts] == [" not scored"] * 2
    assert (len(ax.lines), len(ax.get_legend().get_texts()), ax.get_title()) == (2, 2, "kept")


def test_confusion_bars_are_percentages_of_the_true_language():
    y, labels = list("aaaabbcx"), list("abc")
    first = ConfusionDisplay.from_predictions(y, np.eye(3)[[0, 0, 0, 1, 1, 2, 2, 0]], labels)
    ax = first.ax_
    ConfusionDisplay.from_predictions(y, np.eye(3)[[0, 0, 0, 0, 1, 1, 0, 0]], labels, ax=ax)
    assert [list(get_bar_ends(ax, container).items()) for container in ax.containers] == [
        [("c → a", 0), ("b → c", 50), ("a → b", 25)],
        [("c → a", 100), ("b → c", 0), ("a → b", 0)],
    ]
    assert ax.get_legend().get_texts()[0].get_text() == "accuracy 71.4%"


def test_confusions_of_a_perfect_system():
    ax = ConfusionDisplay.from_predictions([0, 1], np.eye(2)).ax_
    assert get_bar_ends(ax, ax.containers[0]) == {"no errors": 0}


@pytest.mark.parametrize("display", DISPLAYS)
def test_style_reaches_the_artists(display):
    ax = display.from_predictions(*make_calibrated_trials(30), color="red", ls="-.").ax_
    (handle,) = ax.get_legend().legend_handles
    color = handle.get_facecolor() if ax.containers else handle.get_color()
    assert same_color(color, "red")
    assert (ax.patches or [handle])[0].get_linestyle() == "-."
    if display is LanguageCostDisplay:
        assert ax.lines[0].get_linestyle() == "-."


@pytest.mark.parametrize("display", DISPLAYS)
def test_text_is_legible_at_column_width_with_100_languages(display):
    y, *systems, _ = simulate_systems(np.random.default_rng(0), 100, 1)
    figure, ax = pyplot.subplots(figsize=(3.3, 3.3), layout="constrained")
    for llr in systems:
        display.from_predictions(y, llr, name="supervector-svm", ax=ax)
    figure.draw_without_rendering()
    texts = [ax.xaxis.label, ax.yaxis.label, *ax.get_legend().get_texts()]
    for axis in ax.xaxis, ax.yaxis:
        low, high = sorted(axis.get_view_interval())
        texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    assert min(text.get_fontsize() for text in texts) >= 6.5
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert all(figure.bbox.contains(*point) for box in boxes for point in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert ax.get_ylabel().startswith("Worst") == bool(ax.containers)


def test_reliability_separates_calibrated_from_overconfident():
    y, llr = make_calibrated_trials(30_000)
    calibrated = ReliabilityDisplay.from_predictions(y, llr)
    overconfident = ReliabilityDisplay.from_predictions(y, 5 * llr, ax=calibrated.ax_)
    assert_allclose(*calibrated.line_.get_data(), atol=0.03)
    assert np.abs(overconfident.claimed - overconfident.observed).max() > 0.2


@pytest.mark.parametrize("display", DISPLAYS)
def test_names_are_not_parsed_as_mathtext(display):
    labels = [r"$\nonsense$", "a\tb"]
    drawn = display.from_predictions(labels, [[1, 2], [-1, np.inf]], name=r"_$\worse$")
    drawn.figure_.draw_without_rendering()  # fails on either as mathtext
    texts = drawn.ax_.get_legend().get_texts()
    assert any("worse" in text.get_text() for text in texts)


@pytest.mark.parametrize("n_languages", [2, 3])
def test_a_model_without_llrs(n_languages):
    y, X = make_calibrated_trials(90)
    y = y % n_languages
    model = LogisticRegression().fit(X, y)
    assert DetDisplay.from_estimator(model, X, y).eer == eer(y, model.decision_function(X))
    assert LanguageCostDisplay.from_estimator(model, X, y).cavg == -cavg_scorer(model, X, y)
    actual = ConfusionDisplay.from_estimator(model, X, y).confusion_matrix
    assert_allclose(actual, confusion_matrix(y, model.predict(X)))
    with pytest.raises(ValueError, match="LogisticRegression has no llr"):
        ReliabilityDisplay.from_estimator(model, X, y)


@pytest.mark.parametrize(
    "wrap", [lambda stage: stage, lambda stage: make_pipeline(FrozenEstimator(stage))]
)
def test_spectra_are_cut_where_their_sums_reach_e1_and_e2(wrap):
    matrices = np.random.default_rng(0).normal(size=(60, 8, 6))
    stage = TwoDFisherVoice(e1=0.6, e2=0.8).fit(matrices, np.arange(60) % 3)
    display = SpectrumDisplay.from_estimator(wrap(stage), linestyle="-.")
    cuts = (stage.pca_rank_, 0.6), (stage.lda_rank_, 0.8)
    for ax, (rank, fraction) in zip(display.ax_, cuts, strict=True):
        assert ax.lines[0].get_linestyle() == "-."
        sums = ax.lines[0].get_ydata()
        assert sums[rank - 2] < fraction <= sums[rank - 1]
        assert ax.lines[-1].get_xdata()[0] == rank + 0.5
    with pytest.raises(ValueError, match="two axes"):
        display.plot(display.ax_[0])
    with pytest.raises(ValueError, match="no fitted TwoDFisherVoice"):
        SpectrumDisplay.from_estimator(make_pipeline(TwoDFisherVoice()))


def test_spectra_are_found_inside_a_search():
    X, y = np.random.default_rng(0).normal(size=(60, 8, 6)), np.arange(60) % 3
    grid = {"twodfishervoice__e1": [0.6]}
    search = GridSearchCV(make_pipeline(TwoDFisherVoice()), grid, scoring=lambda *_: 0, cv=2)
    for model in search.fit(X, y), make_pipeline(search), FrozenEstimator(search):
        assert SpectrumDisplay.from_estimator(model).e1 == 0.6

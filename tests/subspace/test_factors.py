import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.utils import get_tags

from fishervoice import DotScoringClassifier, IVectorExtractor, MapSupervector, SessionCompensator

FACTOR_STAGES = [SessionCompensator, IVectorExtractor]
STAGES = [*FACTOR_STAGES, MapSupervector, DotScoringClassifier]


def generate_statistics(
    n_clips=300, M=6, n=4, rank=3, n_frames=20, separation=0.0, dtype=np.float64
):
    """Return statistics drawn from the model, their languages, and the loadings (M·n, rank)."""
    rng = np.random.default_rng(0)
    y = np.arange(n_clips) % 2
    U = 0.4 * rng.normal(size=(M * n, rank))
    means = separation * rng.normal(size=(2, M * n))[y] + rng.normal(size=(n_clips, rank)) @ U.T
    counts = rng.gamma(2, n_frames / 2, size=(n_clips, M, 1))
    sums = counts * means.reshape(n_clips, M, n) + np.sqrt(counts) * rng.normal(
        size=(n_clips, M, n)
    )
    return np.dstack([counts, sums]).astype(dtype), y, U


def get_loading_matrix(stage):
    return stage.loadings_.reshape(len(stage.loadings_), -1).T


def compute_reference_posteriors(U, X):
    """Yield each clip's counts as a supervector, its sums, and its factors' precision and mean."""
    for clip in X:
        N, F = np.repeat(clip[:, 0], clip.shape[1] - 1), clip[:, 1:].ravel()
        L = np.eye(U.shape[1]) + U.T @ np.diag(N) @ U
        yield N, F, L, np.linalg.inv(L) @ U.T @ F


def centre_by_language(X, y):
    X = X.copy()
    for language in set(y):
        total = X[y == language].sum(axis=0)
        X[y == language, :, 1:] -= X[y == language, :, :1] * total[:, 1:] / (total[:, :1] + 16)
    return X


def get_output(stage, X):
    return stage.transform(X) if hasattr(stage, "transform") else stage.decision_function(X)


# Odd and even ranks are packed differently.
@pytest.mark.parametrize("rank", [1, 4, 5])
def test_compensation_follows_its_equation(rank):
    X, y, _ = generate_statistics(separation=1)
    stage = SessionCompensator(rank).fit(X, y)
    U, original = get_loading_matrix(stage), X.copy()
    expected = [F - N * (U @ x) for N, F, _, x in compute_reference_posteriors(U, X)]
    compensated = stage.transform(X)
    assert_allclose(compensated[..., 1:].reshape(len(X), -1), expected, atol=1e-9)
    assert_array_equal(compensated[..., 0], X[..., 0])
    assert_array_equal(X, original)


def test_ivectors_follow_their_equation():
    X, _, _ = generate_statistics()
    stage = IVectorExtractor(5).fit(X)
    expected = [
        x / np.linalg.norm(x)
        for *_, x in compute_reference_posteriors(get_loading_matrix(stage), X)
    ]
    assert_allclose(stage.transform(X), expected, atol=1e-9)


def test_the_initialisation_is_pca():
    X, y, _ = generate_statistics(separation=1)
    centred = centre_by_language(X, y)
    scaled = (centred[..., 1:] / np.sqrt(X[..., :1] + 4)).reshape(len(X), -1)
    _, values, axes = np.linalg.svd(scaled / np.sqrt(len(X)), full_matrices=False)
    expected = axes[:3].T * values[:3] / np.repeat(np.sqrt(X[..., 0].mean(axis=0) + 4), 4)[:, None]
    U = get_loading_matrix(SessionCompensator(3, n_iter=0).fit(X, y))
    assert_allclose(U @ U.T, expected @ expected.T, atol=1e-4)


@pytest.mark.parametrize("rank", [3, 4])
def test_an_em_step_follows_its_equations(rank):
    X, y, _ = generate_statistics(separation=1)
    initial, updated = (
        get_loading_matrix(SessionCompensator(rank, n_iter=n).fit(X, y)) for n in (0, 1)
    )
    weighted, cross, second_moment = 0, 0, 0
    for N, F, L, x in compute_reference_posteriors(initial, centre_by_language(X, y)):
        square = np.linalg.inv(L) + np.outer(x, x)
        weighted += N[:, None, None] * square
        cross += np.outer(F, x)
        second_moment += square / len(X)
    U = np.array([row @ np.linalg.inv(part) for row, part in zip(cross, weighted, strict=True)])
    assert_allclose(updated, U @ np.linalg.cholesky(second_moment), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_em_never_lowers_the_likelihood(dtype):
    X, _, _ = generate_statistics(n_frames=2, dtype=dtype)

    def compute_likelihood(n_iter):
        posteriors = compute_reference_posteriors(
            get_loading_matrix(IVectorExtractor(5, n_iter=n_iter).fit(X)), X
        )
        return sum(x @ L @ x - np.linalg.slogdet(L)[1] for _, _, L, x in posteriors) / 2

    assert (np.diff([compute_likelihood(n_iter) for n_iter in range(7)]) > 0).all()


@pytest.mark.parametrize("n_iter", [0, 5])
def test_a_known_session_subspace_is_recovered_beside_the_languages(n_iter):
    X, y, U = generate_statistics(n_clips=1000, separation=1, dtype=np.float32)
    estimated = get_loading_matrix(SessionCompensator(3, n_iter=n_iter).fit(X, y))
    assert np.degrees(subspace_angles(estimated, U)).max() < 3
    if n_iter:
        assert np.linalg.norm(estimated @ estimated.T - U @ U.T) < 0.1 * np.linalg.norm(U @ U.T)


@pytest.mark.parametrize("stage", FACTOR_STAGES)
def test_a_default_rank_shrinks_and_an_explicit_one_does_not(stage):
    X, y, _ = generate_statistics(n_clips=10)
    assert len(stage().fit(X, y).loadings_) == 2
    assert len(stage().fit(X[:2], y[:2]).loadings_) == 1
    with pytest.raises(ValueError, match="rank=11 is too large: 10 clips"):
        stage(11).fit(X, y)


@pytest.mark.parametrize("stage", FACTOR_STAGES)
@pytest.mark.parametrize("case", ["an empty Gaussian", "equal clips", "no sums", "hours per clip"])
def test_extreme_statistics_give_finite_results(stage, case):
    X, y, _ = generate_statistics(
        n_frames=1e5 if case == "hours per clip" else 20, dtype=np.float32
    )
    if case == "an empty Gaussian":
        X[:, 2] = 0
    elif case == "equal clips":
        X[:] = X[0]
    elif case == "no sums":
        X[..., 1:] = 0
    assert np.isfinite(stage(8, n_iter=3).fit_transform(X, y)).all()


@pytest.mark.parametrize("stage", FACTOR_STAGES)
def test_threads_change_nothing(stage):
    X, y, _ = generate_statistics(n_clips=600, dtype=np.float32)
    one, two = (stage(n_iter=2, n_jobs=n_jobs).fit_transform(X, y) for n_jobs in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("stage", STAGES)
def test_a_result_does_not_depend_on_the_batch(stage):
    X, y, _ = generate_statistics(separation=1, dtype=np.float32)
    fitted = stage().fit(X, y)
    assert_allclose(
        get_output(fitted, X[200:201]), get_output(fitted, X)[200:201], rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("stage", STAGES)
def test_the_statistics_are_never_copied_except_for_the_result(stage):
    X, y, _ = generate_statistics(n_clips=4000, M=16, n=20, dtype=np.float32)
    model = stage(10, n_iter=1) if stage in FACTOR_STAGES else stage()
    tracemalloc.start()
    result = get_output(model.fit(X, y), X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < X.nbytes / 5


@pytest.mark.parametrize("stage", STAGES)
def test_invalid_statistics_raise(stage):
    X, y, _ = generate_statistics()
    with pytest.raises(ValueError, match=r"output of UBMStatistics, of shape .* got \(300, 30\)"):
        stage().fit(X.reshape(len(X), -1), y)
    fitted = stage().fit(X, y)
    with pytest.raises(ValueError, match=r"fitted on clips of shape \(6, 5\)"):
        get_output(fitted, X[..., :3])
    for counts in -1, 0:
        X[7, :, 0] = counts
        with pytest.raises(ValueError, match="clip 7 has negative counts, or none"):
            get_output(fitted, X)


@pytest.mark.parametrize(
    ("stage", "name", "value"),
    [
        (SessionCompensator, "rank", 0),
        (IVectorExtractor, "n_iter", -1),
        (MapSupervector, "relevance", 0),
        (DotScoringClassifier, "normalize", "l2"),
    ],
)
def test_invalid_parameters_raise(stage, name, value):
    with pytest.raises(ValueError, match=f"{name}(=| == ){value!r}"):
        stage(**{name: value}).fit(*generate_statistics()[:2])


def test_tags_mark_the_supervised_stages():
    supervised = [stage for stage in STAGES if get_tags(stage()).target_tags.required]
    assert supervised == [SessionCompensator, DotScoringClassifier]

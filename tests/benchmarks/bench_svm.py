"""`LinearSVM` at the size of ATVS's supervectors, on generated vectors."""

import tracemalloc

import numpy as np
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from fishervoice import LinearSVM
from tests.benchmarks.measure import report, time_call

CLIPS, DIMENSIONS, LANGUAGES, SESSION_RANK = 20_000, 512 * 56, 16, 50
PEER_CLIPS, TEST_CLIPS = 1000, 1000


def generate_vectors(n_clips):
    """Return vectors with a norm near 1 whose languages differ far less than their sessions."""
    rng = np.random.default_rng(0)
    means = 0.03 * rng.standard_normal((LANGUAGES, DIMENSIONS), np.float32)
    sessions = 0.05 * rng.standard_normal((SESSION_RANK, DIMENSIONS), np.float32)
    X, y = rng.standard_normal((n_clips, DIMENSIONS), np.float32), np.arange(n_clips) % LANGUAGES
    for start in range(0, n_clips, 500):
        rows = slice(start, start + 500)
        X[rows] += means[y[rows]] + rng.standard_normal((500, SESSION_RANK), np.float32) @ sessions
    X /= np.float32(np.sqrt(DIMENSIONS))
    return X, y


def main():
    X, y = generate_vectors(CLIPS + TEST_CLIPS)
    test = X[CLIPS:], y[CLIPS:]
    with threadpool_limits(1):
        subset = X[:PEER_CLIPS], y[:PEER_CLIPS]
        own_time, model = time_call(lambda: LinearSVM().fit(*subset))
        peer_time, peer = time_call(lambda: LinearSVC(random_state=0).fit(*subset))
        report(
            f"{PEER_CLIPS:,} clips of {DIMENSIONS:,} dimensions, against `LinearSVC`",
            f"{peer_time / own_time:.0f}x; {model.score(*test):.1%} vs {peer.score(*test):.1%}",
        )
        tracemalloc.start()
        seconds, model = time_call(lambda: LinearSVM().fit(X[:CLIPS], y[:CLIPS]))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    report(
        f"{CLIPS:,} clips, {LANGUAGES} languages, {X[:CLIPS].nbytes / 1e9:.1f} GB",
        f"{seconds:.0f} s and {peak / 1e6:.0f} MB more; {model.score(*test):.1%} correct",
    )


if __name__ == "__main__":
    main()

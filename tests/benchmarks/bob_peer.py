"""bob.learn.em's side of bench_bob.py: reads job.npz and writes result.npz in a directory."""

import sys
import time
from pathlib import Path

import numpy as np
from bob.learn.em import GMMMachine, ISVMachine, KMeansMachine, linear_scoring
from threadpoolctl import threadpool_limits


def identify_languages(clips, y, M, ubm_frames, ubm_steps, rank, subspace_steps):
    """Train on the clips that have a label, which come first, and predict the others."""
    sample = np.random.default_rng(0).choice(np.vstack(clips[: len(y)]), ubm_frames, replace=False)
    ubm = GMMMachine(
        M,
        max_fitting_steps=ubm_steps,
        update_variances=True,
        update_weights=True,
        # Much faster than its default initialisation.
        k_means_trainer=KMeansMachine(M, init_method="random", max_iter=5),
    ).fit(sample)
    statistics = ubm.transform(clips)
    train, test = statistics[: len(y)], statistics[len(y) :]
    isv = ISVMachine(rank, em_iterations=subspace_steps, ubm=ubm).fit(train, y)
    offsets = [
        isv.D * isv.enroll([train[row] for row in np.flatnonzero(y == k)]) for k in np.unique(y)
    ]
    models = ubm.means + np.reshape(offsets, (-1, *ubm.means.shape))
    # `ISVMachine.score` would estimate a clip's session again for each language.
    sessions = [isv.estimate_ux([clip]).reshape(ubm.means.shape) for clip in test]
    return linear_scoring(models, ubm, test, np.array(sessions), True).argmax(axis=0)


def main(directory):
    with np.load(Path(directory, "job.npz")) as file:
        job = dict(file)
    clips = np.split(job.pop("frames").astype(float), np.cumsum(job.pop("lengths"))[:-1])
    y = job.pop("y")
    with threadpool_limits(1):
        start = time.perf_counter()
        predictions = identify_languages(
            clips, y, **{name: int(size) for name, size in job.items()}
        )
        seconds = time.perf_counter() - start
    np.savez(Path(directory, "result"), seconds=seconds, predictions=predictions)


if __name__ == "__main__":
    main(sys.argv[1])

"""Compensated dot scoring against bob.learn.em's ISV, from the same features and at equal sizes.

bob.learn.em needs older libraries than fishervoice does, so BOB_PYTHON names the Python of an
environment that has it. ``nox -s bob`` makes one.
"""

import os
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.pipeline import make_pipeline as chain

from fishervoice import DotScoringClassifier, SessionCompensator, UBMStatistics, make_pipeline
from tests.benchmarks.measure import report, time_functions
from tests.corpora import get_folds, read_speech_list

SIZES = {"M": 128, "ubm_frames": 100_000, "ubm_steps": 12, "rank": 50, "subspace_steps": 5}


def run_fishervoice(train, codes, test, *, M, ubm_frames, ubm_steps, rank, subspace_steps):
    model = chain(
        UBMStatistics(M, n_iter=ubm_steps, max_frames=ubm_frames),
        SessionCompensator(rank, n_iter=subspace_steps),
        DotScoringClassifier(),
    )
    return model.fit(train, codes).predict(test)


def run_bob(python, train, codes, test):
    """Return bob's seconds and predictions. Arrays travel as .npz, which any NumPy reads."""
    with TemporaryDirectory() as directory:
        clips, result = train + test, Path(directory, "result.npz")
        lengths = [len(clip) for clip in clips]
        np.savez(Path(directory, "job"), frames=np.vstack(clips), lengths=lengths, y=codes, **SIZES)
        subprocess.run([python, Path(__file__).with_name("bob_peer.py"), directory], check=True)
        with np.load(result) as arrays:
            return arrays["seconds"], arrays["predictions"]


def main():
    if not (python := os.getenv("BOB_PYTHON")):
        print("Skipped: BOB_PYTHON does not name a Python that has bob.learn.em.")
        return
    speech, other = read_speech_list("languages16"), read_speech_list("cross-corpus")
    is_training, held_out = get_folds(speech)[0]
    mfcc = make_pipeline("dot-scoring", published=True)["mfcc"]
    train = list(mfcc.fit_transform(speech.path[is_training]))
    test = list(mfcc.transform([*speech.path[held_out], *other.path]))
    languages, codes = np.unique(speech.language[is_training], return_inverse=True)

    def format_accuracies(predictions):
        is_correct = languages[predictions] == [*speech.language[held_out], *other.language]
        return " / ".join(f"{part.mean():.1%}" for part in np.split(is_correct, [held_out.sum()]))

    run_own = partial(run_fishervoice, train, codes, test, **SIZES)
    (own_time,), (peer_time, predictions) = (
        time_functions(run_own, repeats=2),
        run_bob(python, train, codes, test),
    )
    description = "UBM, statistics, subspace and scoring, against bob.learn.em's ISV"
    report(
        description,
        f"{peer_time / own_time:.0f}x ({own_time:.1f} s against {peer_time:.0f} s)",
        "15x",
    )
    report("Ours at those sizes, fold 0 / cross-corpus", format_accuracies(run_own()))
    report("bob.learn.em's ISV, fold 0 / cross-corpus", format_accuracies(predictions))


if __name__ == "__main__":
    main()

"""Each step on one thread, side by side with the libraries that people would otherwise use."""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from fishervoice import MFCCFeaturizer, UBMStatistics, make_pipeline
from fishervoice.audio import load
from tests.benchmarks import peers
from tests.benchmarks.measure import report, time_call, time_functions
from tests.corpora import read_speech_list

ATVS = {"n_cepstra": 7, "rasta": True, "warp": 3, "deltas": 0, "sdc": (7, 1, 3, 7)}
IMPORTS = """
import time
start = time.perf_counter()
import {modules}
middle = time.perf_counter()
import fishervoice
print((time.perf_counter() - middle) / (middle - start))
"""


def make_extractor(clips, rate, **settings):
    """Return a function that computes the features of `clips`, and keeps none."""
    stage = MFCCFeaturizer(sample_rate=rate, analysis_rate=rate, **settings).fit(clips)
    return lambda: sum(map(len, stage.transform(clips)))


def report_features(paths):
    peer_functions = {
        "librosa": peers.extract_with_librosa,
        "kaldi-native-fbank": peers.extract_with_kaldi,
        "python_speech_features": peers.extract_with_psf,
    }
    for rate in 16000, 8000:
        clips = [load(path, rate) for path in paths]
        seconds = sum(map(len, clips)) / rate

        def run_peer(peer, clips=clips, rate=rate):
            return sum(len(peer(clip, rate)) for clip in clips)

        # The peers detect no speech, so no frame is dropped here either.
        own_time, *peer_times = time_functions(
            make_extractor(clips, rate, detect_speech=False),
            *(partial(run_peer, peer) for peer in peer_functions.values()),
        )
        description = f"39 features from arrays at {rate // 1000} kHz"
        report(description, f"{seconds / own_time:,.0f}x real time")
        for name, time in zip(peer_functions, peer_times, strict=True):
            report(
                f"{description}, against {name}",
                f"{time / own_time:.1f}x",
                "4x" * (name == "librosa"),
            )
    plain, chain = time_functions(make_extractor(clips, rate), make_extractor(clips, rate, **ATVS))
    figure = f"{seconds / chain:,.0f}x real time, {plain / chain:.0%} of the default's speed"
    report("ATVS's 56 features at 8 kHz", figure, "27%")


def convert_to_sklearn(stage):
    """Return a stage's UBM as a float32 GaussianMixture."""
    mixture = GaussianMixture(stage.M, covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.precisions_cholesky_ = (
        part.astype(np.float32) for part in (stage.weights_, stage.means_, stage.variances_**-0.5)
    )
    return mixture


def report_statistics(clips, M):
    stage = UBMStatistics(M, temperature=1, n_iter=2, max_frames=20_000).fit(clips)
    mixture = convert_to_sklearn(stage)
    coefficients = np.ones((M, 1 + 2 * clips[0].shape[1]), np.float32)
    terms = [np.hstack([frames[:, :1], frames, frames**2]).T.copy() for frames in clips]

    def run_sklearn():
        for frames in clips:
            posteriors = mixture.predict_proba(frames)
            posteriors.sum(axis=0), posteriors.T @ frames

    def run_bare_products():
        for expanded in terms:
            (coefficients @ expanded) @ expanded[: len(expanded) // 2 + 1].T

    own_time, peer_time, bare = time_functions(
        partial(stage.transform, clips), run_sklearn, run_bare_products
    )
    description = f"Statistics at M={M}"
    report(
        f"{description}, against float32 `predict_proba` and a product",
        f"{peer_time / own_time:.1f}x",
        "2x",
    )
    if M == 1024:
        report(
            f"{description}, fraction of the speed of its two bare products",
            f"{bare / own_time:.0%}",
            "65%",
        )


def report_training(clips, held_out):
    stage, mixture = (
        UBMStatistics(64, temperature=1, n_iter=40),
        GaussianMixture(64, covariance_type="diag", random_state=0),
    )
    frames = np.vstack(clips)
    (own_time,) = time_functions(partial(stage.fit, clips), repeats=3)
    peer_time, _ = time_call(partial(mixture.fit, frames))
    description = (
        f"UBM training, M=64, n_iter=40, {len(frames):,} frames, against `GaussianMixture`"
    )
    report(description, f"{peer_time / own_time:.0f}x", "30x")
    gap = convert_to_sklearn(stage).score(held_out) - mixture.score(held_out)
    report("Its held-out log-likelihood per frame, minus `GaussianMixture`'s", f"{gap:+.3f}", "0")


def report_end_to_end(paths, languages, directory):
    files = [Path(directory, f"{index}.wav") for index in range(len(paths))]
    for path, file in zip(paths, files, strict=True):
        soundfile.write(file, load(path, 16000).clip(-1, 1), 16000)
    clean, stack = make_pipeline(published="clean"), peers.PlainStack()
    (own_time,) = time_functions(partial(clean.fit, files, languages), repeats=3)
    peer_time, _ = time_call(partial(stack.fit, files, languages))
    description = f'{len(files)} WAV files, `published="clean"`, against the plain stack'
    report(f"`fit` on {description}", f"{peer_time / own_time:.0f}x", "20x")
    own_time, peer_time = time_functions(
        partial(clean.predict, files), partial(stack.predict, files), repeats=3
    )
    report(f"`predict` on {description}", f"{peer_time / own_time:.1f}x", "8x")

    clip = [Path(directory, "five-seconds.wav")]
    soundfile.write(clip[0], np.resize(soundfile.read(files[0])[0], 5 * 16000), 16000)
    default = make_pipeline().fit(files, languages)
    own_time, peer_time = time_functions(
        partial(default.predict, clip), partial(stack.predict, clip), repeats=200
    )
    figure = f"{own_time * 1000:.2f} ms, {peer_time / own_time:.1f}x"
    report("`make_pipeline()`'s `predict` on one 5 s clip, against the plain stack", figure, "3x")


def report_imports():
    listing = "import sys, fishervoice; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    sklearn_modules = [name for name in loaded if name.startswith("sklearn.") and "._" not in name]
    script = IMPORTS.format(modules=", ".join(sklearn_modules))
    fractions = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    description = "What `import fishervoice` adds to importing the scikit-learn parts it uses"
    report(description, f"{np.median(fractions):.0%}", "at most 15%")


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    speech = read_speech_list("languages16")
    paths, languages = speech.path[::3], speech.language[::3]
    with threadpool_limits(1), TemporaryDirectory() as directory:
        report_features(paths[::6])
        clips, held_out = (
            list(MFCCFeaturizer().fit_transform(part)) for part in (paths, speech.path[1::15])
        )
        report_statistics(clips[::2], 64)
        report_statistics(clips[::10], 1024)
        report_training(clips, np.vstack(held_out))
        report_end_to_end(paths, languages, directory)
    report_imports()


if __name__ == "__main__":
    main()

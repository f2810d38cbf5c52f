"""The same work, done with the libraries that people would otherwise use."""

import numpy as np
import python_speech_features as psf
import scipy.linalg
import soundfile
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier


def _get_fft_size(rate):
    return 1 << (rate // 40 - 1).bit_length()


def _append_deltas(static):
    """Append deltas and accelerations, and normalise."""
    slope = psf.delta(static, 2)
    return _standardize(np.hstack([static, slope, psf.delta(slope, 2)]))


def _standardize(frames):
    return (frames - frames.mean(axis=0)) / frames.std(axis=0)


def _append_deltas_with_librosa(static):
    """Run `_append_deltas` with librosa's faster deltas, on shape (n_cepstra, n_frames)."""
    from librosa.feature import delta

    slope = delta(static, width=5, mode="nearest")
    return _standardize(np.vstack([static, slope, delta(slope, width=5, mode="nearest")]).T)


def extract_with_psf(samples, rate):
    return _append_deltas(
        psf.mfcc(samples, rate, nfilt=24, nfft=_get_fft_size(rate), winfunc=np.hamming)
    )


def extract_with_librosa(samples, rate):
    import librosa

    framing = {"n_fft": _get_fft_size(rate), "win_length": rate // 40, "hop_length": rate // 100}
    emphasised = np.append(samples[:1], samples[1:] - np.float32(0.97) * samples[:-1])
    return _append_deltas_with_librosa(
        librosa.feature.mfcc(
            y=emphasised, sr=rate, n_mfcc=13, n_mels=24, window="hamming", lifter=22, **framing
        )
    )


def extract_with_kaldi(samples, rate):
    import kaldi_native_fbank

    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    options.mel_opts.num_bins = 24
    online = kaldi_native_fbank.OnlineMfcc(options)
    online.accept_waveform(rate, samples.tolist())
    online.input_finished()
    static = np.array([online.get_frame(index) for index in range(online.num_frames_ready)])
    return _append_deltas_with_librosa(static.T)


class PlainStack:
    """UVigo's clean Fishervoices from soundfile, python_speech_features and GaussianMixture."""

    def fit(self, paths, languages):
        clips = [extract_with_psf(*soundfile.read(path)) for path in paths]
        self.ubm = GaussianMixture(64, covariance_type="diag", random_state=0).fit(np.vstack(clips))
        matrices = np.array([self._adapt_means(frames) for frames in clips])
        classes, codes = np.unique(languages, return_inverse=True)
        means = np.array([matrices[codes == code].mean(axis=0) for code in range(len(classes))])
        between, within = (
            np.tensordot(part, part, [(0, 2), (0, 2)])
            for part in (means - means.mean(axis=0), matrices - means[codes])
        )
        values, vectors = scipy.linalg.eigh(between, within)
        rank = np.searchsorted(np.cumsum(values[::-1]), 0.5 * values.sum()) + 1
        self.basis = vectors[:, -rank:]
        self.nearest = KNeighborsClassifier(1).fit(self._project_matrices(matrices), languages)
        return self

    def predict(self, paths):
        matrices = [self._adapt_means(extract_with_psf(*soundfile.read(path))) for path in paths]
        return self.nearest.predict(self._project_matrices(np.array(matrices)))

    def _adapt_means(self, frames):
        posteriors = self.ubm.predict_proba(frames)
        counts = posteriors.sum(axis=0)[:, None]
        return (posteriors.T @ frames + 16 * self.ubm.means_) / (counts + 16)

    def _project_matrices(self, matrices):
        return (self.basis.T @ matrices).reshape(len(matrices), -1)

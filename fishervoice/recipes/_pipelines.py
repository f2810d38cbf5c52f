"""The stages and settings of each recipe of one pipeline."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.base import clone

from ..classifiers import (
    CosineClassifier,
    DotScoringClassifier,
    LinearSVM,
    NearestTemplateClassifier,
)
from ..features import MFCCFeaturizer
from ..neural import TransformersEmbedding
from ..phonotactics import HMMTokenizer, NGramVectorizer
from ..pipeline import SpeechPipeline
from ..pretrained import PretrainedClassifier, PretrainedEmbedding
from ..subspace import IVectorExtractor, NMFVoice, SessionCompensator, TwoDFisherVoice
from ..ubm import MapSupervector, UBMMapSupervector, UBMStatistics


def _chain_stages(*, augment: bool = True, noise: float = 0.5, **stages: Any) -> SpeechPipeline:
    steps = list(stages.items())
    return (
        SpeechPipeline(steps, noise=noise)
        if augment
        else SpeechPipeline(steps, speeds=(), telephone=False)
    )


def _build_uvigo(M: int, subspace: Any) -> SpeechPipeline:
    return _chain_stages(
        mfcc=MFCCFeaturizer(
            analysis_rate=16000,
            band=(0, 8000),
            convention="htk",
            spectrum="magnitude",
            energy="normalized",
            detect_speech=False,
        ),
        ubm=UBMMapSupervector(M, relevance=16, m_norm=False, whiten=False, temperature=1),
        subspace=subspace,
        classifier=NearestTemplateClassifier("clips"),
        augment=False,
    )


def _build_front_end() -> MFCCFeaturizer:
    return MFCCFeaturizer(n_filters=16, n_cepstra=8, compression=0.1, energy="c0", sdc=(6, 3, 6, 3))


def _build_supervector_system(subspace: Any, shrinkage: float) -> SpeechPipeline:
    return _chain_stages(
        mfcc=_build_front_end(),
        ubm=UBMMapSupervector(128, relevance=4),
        subspace=subspace,
        classifier=NearestTemplateClassifier(shrinkage=shrinkage, n_nuisance=0),
    )


def _build_atvs(M: int, **final_stages: Any) -> SpeechPipeline:
    return _chain_stages(
        mfcc=MFCCFeaturizer(
            n_cepstra=7, rasta=True, warp=3, deltas=0, sdc=(7, 1, 3, 7), normalize_variance=False
        ),
        ubm=UBMStatistics(M, top=5, temperature=1, balance=True),
        compensate=SessionCompensator(50, n_iter=5),
        **final_stages,
        augment=False,
    )


# The next three have different front ends, of similar accuracy, which improves their fusion.
def _build_dot_scoring() -> SpeechPipeline:
    return _chain_stages(
        mfcc=_build_front_end(),
        ubm=UBMStatistics(256),
        compensate=SessionCompensator(),
        classifier=DotScoringClassifier(),
    )


def _build_supervector_svm() -> SpeechPipeline:
    return _chain_stages(
        mfcc=MFCCFeaturizer(n_cepstra=9, compression=0.1, energy="c0", sdc=(9, 3, 6, 2)),
        ubm=UBMStatistics(256, temperature=4),
        compensate=SessionCompensator(),
        supervector=MapSupervector(),
        classifier=LinearSVM(0.3),
    )


def _build_ivector() -> SpeechPipeline:
    return _chain_stages(
        mfcc=MFCCFeaturizer(
            n_filters=18, n_cepstra=9, compression=0.1, energy="c0", sdc=(7, 2, 4, 3)
        ),
        ubm=UBMStatistics(128, temperature=4),
        ivector=IVectorExtractor(),
        classifier=NearestTemplateClassifier(shrinkage=0.2, n_nuisance=0),
    )


def build_default_tokenizers(published: Any) -> dict[str, HMMTokenizer]:
    """Return different recognisers that need no transcriptions, in place of ATVS's ten."""
    if published:
        features = MFCCFeaturizer(convention="htk", energy="c0", normalize_variance=False)
        hmms = partial(HMMTokenizer, n_states=3, n_gaussians=4, stride=1, max_clips=300)
        return {
            f"units{n}": hmms(n, features=clone(features), n_components=None) for n in (48, 32, 64)
        }
    cepstra = partial(MFCCFeaturizer, deltas=0, compression=0.1, energy="c0")
    smaller = partial(HMMTokenizer, 768, max_clips=600)
    return {
        "plain": HMMTokenizer(features=cepstra(n_cepstra=10)),
        "wide": smaller(features=cepstra(n_filters=16, n_cepstra=8), neighbours=5, n_components=36),
        "htk": smaller(features=cepstra(convention="htk", spectrum="magnitude", compression=0.2)),
        "rasta": smaller(features=cepstra(n_cepstra=8, rasta=True), neighbours=6, n_components=28),
        "narrow": smaller(features=cepstra(n_cepstra=10, window=0.02), neighbours=2),
        "unscaled": smaller(features=cepstra(normalize_variance=False), neighbours=4),
    }


def build_phone_svm(tokenizer: Any, published: Any = None) -> SpeechPipeline:
    return _chain_stages(
        tokenizer=tokenizer,
        ngrams=NGramVectorizer(normalize=not published),
        classifier=LinearSVM(),
        augment=not published,
        noise=0.0,
    )


# For each recipe, a builder for each value of `published`.
PIPELINE_BUILDERS: dict[str, dict[Any, Callable[[], SpeechPipeline]]] = {
    "fishervoice": {
        None: lambda: _build_supervector_system(TwoDFisherVoice(whitening=0.6), 0.75),
        "clean": lambda: _build_uvigo(64, TwoDFisherVoice(1.0, 0.5)),
        "noisy": lambda: _build_uvigo(64, TwoDFisherVoice(0.6, 0.8)),
    },
    "nmfvoice": {
        None: lambda: _build_supervector_system(NMFVoice(), 0.1),
        "clean": lambda: _build_uvigo(32, NMFVoice(50, solver="multiplicative")),
        "noisy": lambda: _build_uvigo(32, NMFVoice(100, solver="multiplicative")),
    },
    "dot-scoring": {
        None: _build_dot_scoring,
        True: lambda: _build_atvs(1024, classifier=DotScoringClassifier(16, normalize=False)),
    },
    "supervector-svm": {
        None: _build_supervector_svm,
        True: lambda: _build_atvs(
            512, supervector=MapSupervector(16, normalize=False), classifier=LinearSVM()
        ),
    },
    "ivector": {None: _build_ivector},
    "phone-svm": {
        None: lambda: build_phone_svm(HMMTokenizer()),
        True: lambda: build_phone_svm(build_default_tokenizers(True)["units48"], True),
    },
    "whisper": {
        None: lambda: _chain_stages(
            embedding=PretrainedEmbedding(), classifier=PretrainedClassifier(), augment=False
        ),
    },
    "w2v-bert": {
        None: lambda: _chain_stages(
            embedding=TransformersEmbedding(layers=(11, 14)),
            classifier=CosineClassifier(),
            augment=False,
        ),
    },
}

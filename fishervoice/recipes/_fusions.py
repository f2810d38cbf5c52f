"""The subsystems of ATVS's fused systems."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone

from ..features import MFCCFeaturizer
from ..pipeline import SpeechPipeline
from ..ubm import UBMStatistics
from ..verification import LanguageVerifier
from ._pipelines import PIPELINE_BUILDERS, build_default_tokenizers, build_phone_svm


def _build_acoustic_pair(published: Any) -> dict[str, SpeechPipeline]:
    pair = {
        name: PIPELINE_BUILDERS[name][published]() for name in ("dot-scoring", "supervector-svm")
    }
    if not published:
        # A wide band lowers accuracy on telephone speech; in a fusion, the others compensate.
        pair["supervector-svm"].set_params(
            mfcc=MFCCFeaturizer(
                analysis_rate=16000, n_filters=26, compression=0.1, energy="c0", sdc=(9, 2, 5, 3)
            )
        )
    return pair


def _build_partner_subsystems(published: Any) -> dict[str, SpeechPipeline]:
    """Return substitutes for TNO's systems: dot scoring and an SVM over each of three more UBMs."""
    front_ends = [
        MFCCFeaturizer(analysis_rate=8000 if published else 16000, n_cepstra=12, energy="c0"),
        PIPELINE_BUILDERS["ivector"][None]()["mfcc"],
        MFCCFeaturizer(n_cepstra=7, window=0.02, rasta=True, deltas=1, sdc=(7, 1, 3, 5)),
    ]
    ubm = UBMStatistics(512, top=5, temperature=1) if published else UBMStatistics(128)
    return {
        f"partner-{name}{number}": pipeline.set_params(mfcc=clone(features), ubm=clone(ubm))
        for number, features in enumerate(front_ends, 1)
        for name, pipeline in _build_acoustic_pair(published).items()
    }


def build_atvs_fusion(
    system: str, published: Any, tokenizers: Sequence[Any] | None
) -> LanguageVerifier:
    """Return ATVS1, ATVS2 or ATVS4, with the default back end."""
    if tokenizers is None:
        tokenizers = list(build_default_tokenizers(published).values())
    if not isinstance(tokenizers, list | tuple) or not tokenizers:
        raise ValueError(f"tokenizers must be a list of one or more; got {tokenizers!r}.")
    phones = {
        f"phones{number}": build_phone_svm(clone(tokenizer), published)
        for number, tokenizer in enumerate(tokenizers, 1)
    }
    # The paper's ten recognisers are seven of its own and three external: one group each, and both.
    names, own_count = tuple(phones), round(0.7 * len(phones))
    groups = [group for group in (names[:own_count], names[own_count:]) if len(group) > 1] + [names]
    acoustic = {} if system == "atvs4" else _build_acoustic_pair(published)
    partner = _build_partner_subsystems(published) if system == "atvs1" else {}
    singles = () if system == "atvs1" or len(names) == 1 else names
    return LanguageVerifier(
        list((phones | acoustic | partner).items()),
        inputs=[*singles, *groups, *acoustic, *partner],
        stand_ins=tuple(partner),
    )

"""Building whole systems: options, errors, the papers' settings and ATVS's four systems."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator

import fishervoice as fv
from fishervoice import make_pipeline, make_verifier
from fishervoice.datasets import load_sample
from tests.fixtures import get_sample_arrays

STEPS = {
    "fishervoice": "mfcc ubm subspace classifier",
    "nmfvoice": "mfcc ubm subspace classifier",
    "dot-scoring": "mfcc ubm compensate classifier",
    "supervector-svm": "mfcc ubm compensate supervector classifier",
    "ivector": "mfcc ubm ivector classifier",
    "phone-svm": "tokenizer ngrams classifier",
    "whisper": "embedding classifier",
}
PUBLISHED = dict.fromkeys(["fishervoice", "nmfvoice"], ("clean", "noisy"))
PUBLISHED |= dict.fromkeys(["dot-scoring", "supervector-svm", "phone-svm"], (True,))
SIZES = {
    "M": (7, "ubm", {"fishervoice", "nmfvoice", "dot-scoring", "supervector-svm", "ivector"}),
    "e1": (0.3, "subspace", {"fishervoice"}),
    "e2": (0.3, "subspace", {"fishervoice"}),
    "R": (7, "subspace", {"nmfvoice"}),
}
ACOUSTIC = ["dot-scoring", "supervector-svm"]
PARTNER = [f"partner-{name}{number}" for number in (1, 2, 3) for name in ACOUSTIC]


def get_settings(model):
    """Return all of a model's parameters that are not themselves estimators."""
    return {
        name: value
        for name, value in model.get_params().items()
        if not hasattr(value, "fit") and not name.endswith(("steps", "estimator"))
    }


def assert_parameters(model, **expected):
    actual = model.get_params()
    assert {name: actual[name] for name in expected} == expected


@pytest.mark.parametrize("system", STEPS)
def test_steps_keep_their_names_and_each_call_builds_new_ones(system):
    for published in None, *PUBLISHED.get(system, ()):
        first, second = (make_pipeline(system, published=published) for _ in range(2))
        assert type(first) is fv.SpeechPipeline
        assert list(first.named_steps) == STEPS[system].split()
        assert not any(first[name] is second[name] for name in first.named_steps)


@pytest.mark.parametrize("build", [make_pipeline, make_verifier])
@pytest.mark.parametrize("option", SIZES)
def test_a_size_changes_one_setting_or_raises(build, option):
    value, step, supported_systems = SIZES[option]
    name = f"{'estimator__' * (build is make_verifier)}{step}__{option}"
    for system in STEPS:
        for published in None, *PUBLISHED.get(system, ()):
            if system in supported_systems:
                expected = get_settings(build(system, published=published)) | {name: value}
                assert (
                    get_settings(build(system, published=published, **{option: value})) == expected
                )
            else:
                with pytest.raises(ValueError, match=f"'{system}' has no option {option}"):
                    build(system, published=published, **{option: value})


@pytest.mark.parametrize("system", [*STEPS, "atvs1"])
def test_execution_options_reach_every_stage_that_has_them(system):
    options = {"sample_rate": 8000, "memory": "x", "n_jobs": 3, "random_state": 5, "verbose": True}
    verifier = make_verifier(system, **options)
    assert_parameters(verifier, memory="x", n_jobs=3, random_state=5, verbose=True)
    if system == "atvs1":
        pipelines = [pipeline for _, pipeline in verifier.estimator]
    else:
        pipelines = [verifier.estimator, make_pipeline(system, **options)]
    for pipeline in pipelines:
        assert (pipeline.memory, pipeline[0].sample_rate, pipeline[0].memory) == (None, 8000, "x")
        for _, stage in pipeline.steps:
            assert_parameters(
                stage, **{name: options[name] for name in options if hasattr(stage, name)}
            )


@pytest.mark.parametrize("build", [make_pipeline, make_verifier])
def test_only_a_system_s_own_paper_is_published(build):
    for system in STEPS:
        assert get_settings(build(system, published=False)) == get_settings(build(system))
        for published in {"clean", "noisy", True, "yes"} - set(PUBLISHED.get(system, ())):
            with pytest.raises(ValueError, match=f"got published={published!r}"):
                build(system, published=published)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_pipeline("Fishervoice"), "one of 'fishervoice', .*'w2v-bert'; got"),
        (lambda: make_pipeline("atvs2"), r"use make_verifier\('atvs2'\)"),
        (lambda: make_pipeline(fv.MFCCFeaturizer()), "SpeechPipeline"),
        (lambda: make_pipeline([("mfcc", fv.MFCCFeaturizer())]), "SpeechPipeline"),
        (lambda: make_verifier(["ivector", "nmf"]), "got system='nmf'"),
        (lambda: make_verifier(["ivector", "nmfvoice"], e1=0.5), "no option e1"),
        (lambda: make_verifier("atvs2", published="clean"), "published='clean'"),
        (lambda: make_verifier("atvs3", tokenizers=[fv.HMMTokenizer()]), "no option tokenizers"),
        (lambda: make_verifier("atvs4", tokenizers=[]), "list of one or more"),
        (lambda: make_verifier("atvs4", tokenizers=fv.HMMTokenizer()), "list of one or more"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("published", ["clean", "noisy"])
@pytest.mark.parametrize("system", ["fishervoice", "nmfvoice"])
def test_uvigo_uses_htk_features_of_whole_clips_and_plain_map(system, published):
    model = make_pipeline(system, published=published)
    assert_parameters(model, speeds=(), telephone=False)
    assert_parameters(model["mfcc"], analysis_rate=16000, spectrum="magnitude", energy="normalized")
    assert_parameters(model["mfcc"], n_cepstra=13, deltas=2, sdc=None, detect_speech=False)
    assert_parameters(model["mfcc"], normalize_mean=True, normalize_variance=True)
    assert_parameters(model["ubm"], m_norm=False, whiten=False, temperature=1)
    assert system == "fishervoice" or model["subspace"].solver == "multiplicative"


@pytest.mark.parametrize("system", ACOUSTIC)
def test_atvs_acoustic_systems_use_warped_sdc_and_the_paper_s_scoring(system):
    model = make_pipeline(system, published=True)
    assert_parameters(model["mfcc"], analysis_rate=8000, n_cepstra=7, deltas=0, sdc=(7, 1, 3, 7))
    assert_parameters(model["mfcc"], normalize_mean=True, rasta=True, warp=3)
    assert model["compensate"].n_iter > 0
    assert_parameters(
        model["classifier" if system == "dot-scoring" else "supervector"], normalize=False
    )


def test_atvs_recognisers_are_three_state_hmms_on_13_cepstra_with_deltas():
    subsystems = [subsystem for _, subsystem in make_verifier("atvs4", published=True).estimator]
    for model in make_pipeline("phone-svm", published=True), *subsystems:
        assert_parameters(
            model, speeds=(), telephone=False, ngrams__order=3, ngrams__normalize=False
        )
        assert_parameters(model["tokenizer"], n_states=3, stride=1, n_components=None)
        assert_parameters(model["tokenizer"].features, n_cepstra=13, energy="c0", deltas=2)
        assert_parameters(
            model["tokenizer"].features, normalize_mean=True, normalize_variance=False
        )


@pytest.mark.parametrize("system", ["atvs1", "atvs2", "atvs3", "atvs4", *ACOUSTIC])
def test_published_chooses_the_back_end(system):
    assert_parameters(make_verifier(system), fusion="logistic", calibration="joint", tnorm=False)
    published = make_verifier(system, published=True)
    assert_parameters(published, fusion="anchor-svm", calibration="per-language", tnorm=True)


@pytest.mark.parametrize("published", [None, True])
def test_the_four_systems_are_made_of_the_single_ones(published):
    atvs = {n: make_verifier(f"atvs{n}", published=published) for n in (1, 2, 3, 4)}
    subsystems = {n: dict(atvs[n].estimator) for n in (1, 2, 4)}
    phones = list(subsystems[4])
    assert all(
        list(subsystems[4][name].named_steps) == STEPS["phone-svm"].split() for name in phones
    )
    assert len({repr(get_settings(subsystems[4][name])) for name in phones}) == len(phones) > 1
    assert list(subsystems[2]) == phones + ACOUSTIC
    assert list(subsystems[1]) == phones + ACOUSTIC + PARTNER
    assert [list(atvs[n].stand_ins) for n in (1, 2, 4)] == [PARTNER, [], []]
    assert len({repr(get_settings(subsystems[1][name]["mfcc"])) for name in PARTNER}) == 3
    assert get_settings(atvs[3]) == get_settings(make_verifier("dot-scoring", published=published))
    for name in ACOUSTIC:
        single = make_pipeline(name, published=published)
        if name == "supervector-svm" and not published:  # it uses a wider band in a fusion
            assert subsystems[2][name]["mfcc"].analysis_rate == 16000
            single.set_params(mfcc=subsystems[2][name]["mfcc"])
        assert (
            get_settings(subsystems[1][name])
            == get_settings(subsystems[2][name])
            == get_settings(single)
        )


def test_ten_recognisers_are_grouped_as_seven_three_and_all():
    def get_inputs(system):
        return make_verifier(system, tokenizers=[fv.HMMTokenizer()] * 10).inputs

    phones = tuple(f"phones{number}" for number in range(1, 11))
    groups = [phones[:7], phones[7:], phones]
    assert get_inputs("atvs4") == [*phones, *groups]
    assert get_inputs("atvs2") == [*phones, *groups, *ACOUSTIC]
    assert get_inputs("atvs1") == [*groups, *ACOUSTIC, *PARTNER]


def test_the_user_s_tokenizers_are_not_changed_and_a_frozen_one_is_not_trained():
    clips, languages, speakers = get_sample_arrays()
    trained = fv.HMMTokenizer(8, max_clips=2).fit(clips[:2])
    own, means = fv.HMMTokenizer(8, max_clips=2, n_jobs=1), trained.means_.copy()
    before = own.get_params(), trained.get_params()
    verifier = make_verifier("atvs4", tokenizers=[own, FrozenEstimator(trained)], random_state=3)
    assert_parameters(verifier, phones1__tokenizer__n_jobs=1, phones1__tokenizer__random_state=3)
    verifier.set_params(phones1__max_rows=0, phones2__max_rows=0).fit(clips, languages, speakers)
    assert (own.get_params(), trained.get_params()) == before
    assert not hasattr(own, "means_")
    assert_array_equal(verifier.estimators_["phones2"]["tokenizer"].means_, means)


@pytest.mark.slow
@pytest.mark.parametrize("published", [None, True])
@pytest.mark.parametrize("system", ["atvs1", "atvs2", "atvs3", "atvs4"])
def test_a_tiny_atvs_system_verifies_unseen_synthetic_speakers(system, published):
    clips, languages, speakers = load_sample()
    train, test = speakers < "voice06", speakers > "voice20"
    verifier = make_verifier(
        system, published=published, **({} if system == "atvs4" else {"M": 16})
    )
    # The recipe's own tokenizers, made small; published compensation needs over 50 clips.
    sizes = {"n_units": 16, "max_clips": 8, "max_rows": 0, "rank": 4}
    names = {name: name.split("__")[-1] for name in verifier.get_params()}
    verifier.set_params(**{name: sizes[last] for name, last in names.items() if last in sizes})
    llr = verifier.fit(clips[train], languages[train], speakers[train]).llr(clips[test])
    assert llr.shape == (32, 4)
    assert np.isfinite(llr).all()
    # Chance accuracy is 0.25.
    assert np.mean(verifier.classes_[llr.argmax(axis=1)] == languages[test]) >= 0.5

"""Accuracy, calibration and open sets of `load_pretrained`, against Whisper's own detection.

FISHERVOICE_CACHE names a directory that keeps the embeddings between runs.
"""

import argparse
import json
from collections import Counter
from zlib import crc32

import numpy as np

from fishervoice import load_pretrained, make_verifier
from fishervoice.classifiers import PRETRAINED_NAMES
from fishervoice.neural import Checkpoint
from tests.benchmarks.bench_whisper import load_transformers_detector
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import read_speech_list, simulate_calls

ROUTER_LANGUAGES = ["ca", "en", "es", "eu"]
CALL_STRIDE = 4
PEER_STRIDES = {"base": 3, "small": 5, "large": 20}


def read_test_clips():
    """Return the paths and languages of the Common Voice clips whose language FLEURS has."""
    speech = read_speech_list("common-voice43")
    is_shared = np.isin(speech.language, read_speech_list("fleurs102").language)
    return speech.path[is_shared], speech.language[is_shared]


def measure_accuracy(name, verifier):
    paths, languages = read_test_clips()
    table = verifier.identify_clips(paths)
    is_correct = table["language"] == languages
    report(f"{name}, accuracy", f"{is_correct.mean():.1%}")
    # Irish is among the development clips too.
    is_new = ~np.isin(languages, [*read_speech_list("languages16").language, "ga"])
    report(
        f"{name}, languages known from FLEURS alone: mean confidence, accuracy",
        f"{np.nanmean(table['probability'][is_new]):.3f}, {is_correct[is_new].mean():.3f}",
        "within 0.05",
    )
    recalls = (
        f"{code} {is_correct[languages == code].mean():.0%}" for code in np.unique(languages)
    )
    report(f"{name}, by language", ", ".join(recalls))
    pairs = zip(languages[~is_correct], table["language"][~is_correct], strict=True)
    confusions = Counter(f"{true} as {predicted}" for true, predicted in pairs).most_common(10)
    report(f"{name}, confusions", ", ".join(f"{pair} ({count})" for pair, count in confusions))


def measure_additional(name, verifier):
    """Test the languages that FLEURS lacks, on speakers of other lists."""
    training = read_speech_list("common-voice43")
    languages = np.setdiff1d(training.language, read_speech_list("fleurs102").language)
    lists = list(map(read_speech_list, ["languages16", "rare8"]))
    paths, labels, speakers = (
        np.concat([speech[column] for speech in lists])
        for column in ("path", "language", "speaker")
    )
    rows = np.flatnonzero(np.isin(labels, languages) & ~np.isin(speakers, training.speaker))[::2]
    accuracy = np.mean(verifier.identify_clips(paths[rows])["language"] == labels[rows])
    report(f"{name}, {len(rows)} clips of languages that FLEURS lacks", f"{accuracy:.1%}")


def measure_accents(name, verifier):
    speech = read_speech_list("accented")
    is_held_out = [crc32(speaker.encode()) % 2 == 1 for speaker in speech.speaker]
    predictions = verifier.identify_clips(speech.path[is_held_out])["language"]
    report(f"{name}, accented English", f"{np.mean(predictions == 'en'):.1%}", "90%")


def report_open_set(what, verifier, clips, languages, subsets, target):
    """Report the fractions of known clips kept and of other clips rejected, at two priors."""
    for prior in 0.2, 0.3:
        rates = []
        for subset in subsets:
            router = verifier.select_languages(subset, unknown_label="other")
            table = router.set_params(unknown_prior=prior).identify_clips(clips)
            is_rejected = table["language"] == "other"
            is_known = np.isin(languages, subset)
            rates.append([1 - is_rejected[is_known].mean(), is_rejected[~is_known].mean()])
        figure = "{:.1%} kept, {:.1%} rejected".format(*np.mean(rates, axis=0))
        report(f"{what}, unknown_prior={prior}", figure, target)


def measure_selection(name, verifier):
    paths, languages = read_test_clips()
    # Disjoint sets of four, which cover all the languages but one.
    subsets = np.random.default_rng(0).permutation(np.unique(languages))[:28].reshape(-1, 4)
    report_open_set(f"{name}, select_languages", verifier, paths, languages, subsets, "95%, 92%")
    calls, languages = simulate_calls(paths[::CALL_STRIDE]), languages[::CALL_STRIDE]
    accuracy = np.mean(verifier.identify_clips(calls)["language"] == languages)
    report(f"{name}, accuracy on calls", f"{accuracy:.1%}")
    report_open_set(
        f"{name}, select_languages on calls", verifier, calls, languages, subsets, "95%, 92%"
    )


def measure_cohort(name, verifier):
    speech = read_speech_list("languages16")
    is_known = np.isin(speech.language, ROUTER_LANGUAGES)
    # The pretrained model was trained on later folds, and on Basque clips of common-voice43.
    additional = read_speech_list("common-voice43")
    is_test = (speech.fold < 2) & ~np.isin(
        speech.speaker, additional.speaker[additional.language == "eu"]
    )
    train = np.flatnonzero(is_known & (speech.fold >= 2))[::3]
    test = np.r_[np.flatnonzero(is_test & is_known), np.flatnonzero(is_test & ~is_known)[::4]]
    embedding = verifier.estimator["embedding"]
    router = make_verifier("whisper", unknown_label="other", memory=verifier.memory).set_params(
        estimator__embedding__checkpoint=embedding.checkpoint,
        estimator__embedding__revision=embedding.revision,
    )
    router.fit(speech.path[train], speech.language[train], speech.speaker[train])
    clips, languages = speech.path[test], speech.language[test]
    report_open_set(f"{name}, cohort", router, clips, languages, [ROUTER_LANGUAGES], "90%, 90%")


def measure_peer(name, verifier):
    paths, languages = (column[:: PEER_STRIDES[name]] for column in read_test_clips())
    checkpoint = Checkpoint.resolve(verifier.estimator["embedding"].checkpoint)
    tokens = json.loads(checkpoint.fetch_file("generation_config.json").read_bytes())["lang_to_id"]
    candidates = [code for code in verifier.classes_ if f"<|{code}|>" in tokens]
    size = checkpoint.name.removeprefix("openai/whisper-")
    results = {
        "Whisper's detection": load_transformers_detector(size, candidates)(paths) == languages,
        "ours": verifier.identify_clips(paths)["language"] == languages,
    }
    is_known = np.isin(languages, candidates)
    for system, is_correct in results.items():
        report(
            f"{name}, {system}: {len(paths)} clips, {is_known.sum()} in Whisper's languages",
            f"{is_correct.mean():.1%}, {is_correct[is_known].mean():.1%}",
        )


def main():
    sections = {
        "accuracy": measure_accuracy,
        "additional": measure_additional,
        "accents": measure_accents,
        "selection": measure_selection,
        "cohort": measure_cohort,
        "peer": measure_peer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    parser.add_argument("--name", choices=PRETRAINED_NAMES, help="default: each")
    arguments = parser.parse_args()
    with open_shared_cache() as memory:
        for name in [arguments.name] if arguments.name else PRETRAINED_NAMES:
            verifier = load_pretrained(name, memory=memory)
            for section in arguments.sections or sections:
                sections[section](name, verifier)


if __name__ == "__main__":
    main()

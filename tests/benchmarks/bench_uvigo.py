"""Accuracy of Fishervoices and NMFvoices, by default and as published."""

from sklearn.model_selection import PredefinedSplit, cross_val_score

from fishervoice import make_pipeline
from tests.benchmarks.measure import open_shared_cache, report, report_accuracy
from tests.corpora import read_speech_list

TARGETS = {("fishervoice", None): ("56%", "58%", "5"), ("nmfvoice", None): ("48%", "48%", "")}


def report_speaker_accuracy(model, description, target):
    speech = read_speech_list("speakers")
    train = speech.part == "train"
    model.fit(speech.path[train], speech.speaker[train])
    report(
        f"{description}, speakers",
        f"{model.score(speech.path[~train], speech.speaker[~train]):.1%}",
        target,
    )


def report_rare8_accuracy(model, description):
    speech = read_speech_list("rare8")
    scores = cross_val_score(model, speech.path, speech.language, cv=PredefinedSplit(speech.fold))
    report(f"{description}, rare8", f"{scores.mean():.1%}")


def report_projection(memory):
    """Compare the default's projection with a truncated one, and with none."""
    model = make_pipeline(e2=0.85, memory=memory)
    report_accuracy(model, "`fishervoice`, e2=0.85")
    report("Its fraction of the dimensions", f"{model['subspace'].lda_rank_ / model['ubm'].M:.0%}")
    report_accuracy(model.set_params(subspace="passthrough"), "`fishervoice`, no projection")


def main():
    with open_shared_cache() as memory:
        report_projection(memory)
        report_rare8_accuracy(make_pipeline(memory=memory), "`fishervoice`")
        for system in "fishervoice", "nmfvoice":
            for published in None, "clean", "noisy":
                model = make_pipeline(system, published=published, memory=memory)
                description = f"`{system}`" + (f" as published, {published}" if published else "")
                targets = TARGETS.get((system, published), [""] * 3)
                report_accuracy(model, description, targets, calls=True)
                report_speaker_accuracy(
                    model, description, "75%" * ((system, published) == ("fishervoice", "clean"))
                )


if __name__ == "__main__":
    main()

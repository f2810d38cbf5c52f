"""`find_label_issues` on Whisper's embeddings, without a prior, with 5% of the labels flipped."""

import numpy as np
from sklearn.model_selection import PredefinedSplit, cross_val_score

from fishervoice import find_label_issues, make_pipeline
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import read_speech_list


def main():
    speech = {name: column[::2] for name, column in read_speech_list("languages16").items()}
    classes, codes = np.unique(speech["language"], return_inverse=True)
    with open_shared_cache() as memory:
        model = make_pipeline("whisper", memory=memory).set_params(embedding__layers=(5, 8))
        vectors, classifier = model["embedding"].fit_transform(speech["path"]), model["classifier"]
    scores = cross_val_score(classifier, vectors, codes, cv=PredefinedSplit(speech["fold"]))
    report(
        f"five-fold accuracy on {len(codes)} clips, with the true labels", f"{scores.mean():.1%}"
    )
    counts, flipped_count = [], len(codes) // 20
    for seed in range(5):
        rng, labels = np.random.default_rng(seed), codes.copy()
        flipped = rng.choice(len(codes), flipped_count, replace=False)
        labels[flipped] += rng.integers(1, len(classes), flipped_count)
        table = find_label_issues(
            classifier, vectors, labels % len(classes), groups=speech["speaker"]
        )
        counts.append(int(np.isin(table["index"][:flipped_count], flipped).sum()))
    figure = f"{np.mean(counts) / flipped_count:.0%}: {counts}"
    report(f"true errors among the top {flipped_count} rows", figure, "90%")


if __name__ == "__main__":
    main()

"""Check claims that clips are in one language, on held-out speakers.

Usage: python examples/verify_language.py [LANGUAGE [DIRECTORY]]

DIRECTORY has a subdirectory for each language, and in those one for each speaker. Without it, the
bundled sample of synthetic speech is used, which is far easier than real speech.
"""

import sys

from sklearn.model_selection import StratifiedGroupKFold

from fishervoice import make_verifier
from fishervoice.datasets import load_sample, read_folders


def main(language="fi", directory=None):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    if language not in languages:
        sys.exit(f"Choose a language among {', '.join(sorted(set(languages)))}; got {language}.")

    train, test = next(StratifiedGroupKFold(4).split(clips, languages, speakers))
    verifier = make_verifier(n_jobs=-1).fit(clips[train], languages[train], groups=speakers[train])

    is_true = languages[test] == language
    print(f"Claiming {language} for {len(test)} clips of {directory or 'synthetic speech'}")
    for cost in 1, 20:
        accepted = verifier.verify(clips[test], language, false_alarm_cost=cost)
        print(
            f"If a false alarm costs {cost} and a miss 1, it accepts "
            f"{accepted[is_true].sum()} of {is_true.sum()} true claims and "
            f"{accepted[~is_true].sum()} of {(~is_true).sum()} false ones"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

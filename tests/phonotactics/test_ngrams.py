import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from fishervoice import NGramVectorizer, NoSpeechError, make_pipeline

SYMBOLS = ["tʃ", "t", "ʃ", "a:", "a", "A", "<pause>", "|"]


def make_random_sequences(seed, count, symbols=SYMBOLS):
    rng = np.random.default_rng(seed)
    frequencies = 0.6 ** np.arange(len(symbols))
    lengths = rng.integers(1, 40, count)
    return [
        rng.choice(symbols, length, p=frequencies / frequencies.sum()).tolist()
        for length in lengths
    ]


def compute_probabilities(sequences, n):
    counts = Counter(
        " ".join(s[start : start + n]) for s in sequences for start in range(len(s) - n + 1)
    )
    return {gram: count / counts.total() for gram, count in counts.items()}


@pytest.mark.parametrize("normalize", [False, True])
def test_weights_match_a_reference_implementation(normalize):
    train, test = make_random_sequences(0, 30), make_random_sequences(1, 12, ["t", "new", *SYMBOLS])
    stage = NGramVectorizer(min_probability=0.004, max_weight=8, normalize=normalize).fit(train)
    names, blocks = [], []
    for n in 1, 2, 3:
        kept = {
            gram: probability
            for gram, probability in compute_probabilities(train, n).items()
            if probability >= 0.004
        }
        weights = {gram: min(8, probability**-0.5) for gram, probability in kept.items()}
        block = np.array(
            [
                [compute_probabilities([s], n).get(g, 0) * w for g, w in weights.items()]
                for s in test
            ]
        )
        if normalize:
            block *= sum(kept.values()) ** 0.5 / (np.linalg.norm(block, axis=1)[:, None] + 1e-30)
        names += kept
        blocks.append(block)
    assert len(kept) < len(compute_probabilities(train, 3))
    assert min(weights.values()) < max(weights.values()) == 8
    columns = stage.get_feature_names_out().tolist()
    assert sorted(columns) == sorted(names)
    vectors = stage.transform(test).toarray()[:, list(map(columns.index, names))]
    np.testing.assert_allclose(vectors, np.hstack(blocks), rtol=1e-5)


def test_symbols_stay_whole_and_distinct():
    stage = NGramVectorizer(order=1).fit(["tʃ t ʃ a: a A"])
    assert stage.symbols_ == ["A", "a", "a:", "t", "tʃ", "ʃ"]
    np.testing.assert_allclose(stage.transform(stage.symbols_).toarray(), np.eye(6), rtol=1e-6)


def test_every_form_of_sequences_gives_the_same_vectors():
    lists = make_random_sequences(0, 10)
    stage = NGramVectorizer()
    expected = stage.fit_transform(lists).toarray()
    assert expected.dtype == np.float32
    texts = [" ".join(tokens) for tokens in lists]
    loaded = pickle.loads(pickle.dumps(stage))
    for form in lists, texts, np.array(texts), pd.Series(lists), list(map(np.array, lists)):
        np.testing.assert_array_equal(loaded.transform(form).toarray(), expected)
    np.testing.assert_array_equal(stage.transform(lists[3:4]).toarray(), expected[3:4])


def test_no_ngram_spans_two_clips():
    stage = NGramVectorizer().fit(["a", "b", "", "c a"])
    assert stage.get_feature_names_out().tolist() == ["a", "b", "c", "c a"]
    assert stage.transform(["c", "a"]).nnz == 2


def test_recipe_without_a_tokenizer_learns_token_order():
    rng = np.random.default_rng(0)
    cycles = {"forwards": SYMBOLS, "backwards": SYMBOLS[::-1]}
    languages = np.array(list(cycles) * 20)
    sequences = [np.roll(cycles[language] * 2, rng.integers(8)) for language in languages]
    model = make_pipeline("phone-svm")[1:].fit(sequences[:20], languages[:20])
    assert model.score(sequences[20:], languages[20:]) == 1
    assert model.predict(["a: a A", "A a a:"]).tolist() == ["forwards", "backwards"]


@pytest.mark.parametrize(("tokens", "cause"), [([], "no tokens"), (["x"], "none of its tokens")])
def test_a_clip_without_known_tokens_gets_no_language(tokens, cause):
    with pytest.raises(NoSpeechError, match=cause) as caught:
        NGramVectorizer().fit(["a b"]).transform(["a", tokens])
    assert caught.value.index == 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("a b", "one sequence of symbols for each clip"),
        (pd.DataFrame({"tokens": ["a b"]}), "got a DataFrame"),
        ([], "X is empty"),
        (["a", None], "Clip 1 of X"),
        (["a", [1, 2]], "Clip 1 of X"),
        ([b"a b"], "Clip 0 of X"),
        (["", ""], "None of the 0 training tokens"),
    ],
)
def test_invalid_sequences_raise(X, message):
    with pytest.raises(ValueError, match=message):
        NGramVectorizer().fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [("order", 0), ("min_probability", 2), ("max_weight", 0.5), ("normalize", "l2")],
)
def test_invalid_parameters_raise_before_audio_is_read(name, value):
    model = make_pipeline("phone-svm").set_params(**{f"ngrams__{name}": value})
    with pytest.raises((TypeError, ValueError), match=f"^{name} .*must be"):
        model.fit(["absent.wav", "missing.wav"], ["a", "b"])


def test_order_that_overflows_ngram_ids_raises():
    with pytest.raises(ValueError, match="too high for 300 symbols"):
        NGramVectorizer(8).fit([list(map(str, range(300)))])

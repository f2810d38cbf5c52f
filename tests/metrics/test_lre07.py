import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishervoice.metrics import cavg, read_lre07, write_lre07

TARGETS = "general_lr farsi open_set a t 1.5 farsi\ngeneral_lr thai open_set b f 0.0 thai\n"
NONTARGETS = (
    "general_lr thai open_set a f -2.0 farsi\n"
    "general_lr farsi open_set b t 0.25 thai\n"
    "general_lr farsi open_set c f -1e+300 french\n"
    "general_lr thai open_set c t 3.0 french\n"
)
Y, LLR, LABELS = (
    ["farsi", "thai", "french"],
    [[1.5, -2], [0.25, 0], [-np.inf, 3]],
    ["farsi", "thai"],
)


@pytest.fixture
def files(tmp_path):
    return tmp_path / "targets", tmp_path / "nontargets"


def test_written_lines_have_nists_format(files):
    write_lre07(*files, Y, LLR, LABELS, segments=["a", "b", "c"])
    assert [file.read_text() for file in files] == [TARGETS, NONTARGETS]


def test_reserved_characters_and_exact_scores_round_trip(files):
    labels = ["en", "en.gb", "swiss german"]
    y, segments = [*labels, "en.us"], ["my call.wav", "a\nb\u2028\t", "100%20", "#ñ"]
    llr = np.random.default_rng(0).normal(size=(4, 3))
    write_lre07(*files, y, llr, labels, segments=segments, test="#my test")
    lines = "".join(file.read_text("utf-8") for file in files).splitlines()
    assert [len(line.split()) for line in lines] == [7] * 12
    trials = read_lre07(*files)
    assert (list(trials.y_true), list(trials.labels), list(trials.segments)) == (
        y,
        labels,
        segments,
    )
    assert (trials.test, trials.condition) == ("#my test", "open_set")
    assert_array_equal(trials.llr, llr)
    assert_array_equal(trials.decisions, llr > 0)


def test_reader_accepts_comments_tabs_and_subcategories(files):
    text = "\ufeff# scores\n\n" + TARGETS.replace(" t ", "\tF\t") + NONTARGETS
    text = text.replace(" thai\n", " thai.northern\n").replace("general_lr f", "General_LR f")
    files[0].write_text(text, "utf-8", newline="\r\n")
    trials = read_lre07(files[0])
    assert list(trials.y_true) == Y
    assert trials.llr[0, 0] == 1.5
    assert not trials.decisions[0, 0]


@pytest.mark.parametrize(
    ("targets", "languages"),
    [
        (["English"] * 2, ["english.american"] * 2),
        (["english"] * 2, ["English.American", "ENGLISH.american"]),
        (["English", "ENGLISH"], ["english", "English"]),
        (["Mandarin"] * 2, ["chinese.mandarin.taiwan"] * 2),
        (["Chinese.Mandarin"] * 2, ["chinese.mandarin.taiwan"] * 2),
        (["Español"] * 2, ["ESPAÑOL"] * 2),
    ],
)
def test_languages_match_in_any_case(files, targets, languages):
    files[0].write_text(
        f"general_lr {targets[0]} closed_set a f -1 {languages[0]}\n"
        f"general_lr thai closed_set a f -1 {languages[1]}\n"
        f"general_lr {targets[1]} closed_set A f -1 thai\n"
        "general_lr thai closed_set A t 1 thai\n",
        "utf-8",
    )
    trials = read_lre07(files[0])
    assert list(trials.y_true) == list(trials.labels) == [targets[0], "thai"]
    assert cavg(trials.y_true, trials.decisions, trials.labels) == 0.25


def test_unmatched_language_in_a_closed_set_warns(files):
    files[0].write_text((TARGETS + NONTARGETS).replace("open_set", "closed_set"))
    with pytest.warns(UserWarning, match=r"closed_set.*\['french'\]"):
        assert list(read_lre07(files[0]).y_true) == Y


def test_labels_that_differ_only_in_case_are_not_written(files):
    with pytest.raises(ValueError, match="ignoring case, contains 'en' twice"):
        write_lre07(*files, ["en", "EN"], np.eye(2), ["en", "EN"])
    assert not files[0].exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("general_lr thai open_set my call t 1 thai", "got 8"),
        ("general_lr thai open d t 1 thai", "not closed_set or open_set"),
        ("general_lr thai closed_set d t 1 thai", "but was 'general_lr open_set'"),
        ("general_lr thai open_set d yes 1 thai", "not t or f"),
        ("general_lr thai open_set d t 1,5 thai", "'1,5'"),
        ("general_lr thai open_set d t nan thai", "NaN"),
        ("general_lr thai open_set a t 1 thai", "but was in 'farsi'"),
        ("general_lr thai open_set b t 1 thai", "duplicate trial"),
        ("general_lr THAI open_set b t 1 thai", "duplicate trial"),
    ],
)
def test_error_gives_the_invalid_line(files, line, message):
    files[0].write_text(TARGETS + line)
    with pytest.raises(ValueError, match=f"targets, line 3: .*{message}"):
        read_lre07(files[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TARGETS.encode(), "segment 'a' against 'thai'"),
        (b"", "no trials"),
        (TARGETS.encode("utf-16"), "targets is not UTF-8"),
    ],
)
def test_invalid_file_raises(files, content, message):
    files[0].write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_lre07(files[0])


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        (["a", "b b", "b b"], "'b b' twice"),
        (["a", "", "c"], "Row 1 of segments is empty"),
        (["a"], "each of the 3 clips"),
        (["a", "b", "\udce9"], "can't encode"),
    ],
)
def test_invalid_segments_write_nothing(files, segments, message):
    with pytest.raises(ValueError, match=message):
        write_lre07(*files, Y, LLR, LABELS, segments=segments)
    assert not files[0].exists()


def test_identical_paths_raise(files):
    with pytest.raises(ValueError, match="are both"):
        write_lre07(files[0], str(files[0]), Y, LLR, LABELS)

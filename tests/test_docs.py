"""The code in the README, the manual and examples/ runs, and prints what the pages show."""

import os
import re
import runpy
import shutil
import sys
import textwrap
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

import joblib
import pytest

import fishervoice
from tests.fixtures import get_sample_files

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^( *)```python\n(.*?)^\1```(?:\s*```text\n(.*?)^\1```)?", re.MULTILINE | re.DOTALL
)
DECIMAL = re.compile(r"\d+\.\d+")
EXTRAS = {
    "matplotlib": "plot",
    "pocketsphinx": "phones",
    "skops": "test",
    "torch": "whisper",
    "transformers": "whisper",
}
ACCURACY_SCRIPTS = {"identify_speakers", "reuse_ubm", "tune_surface"}
# These fit several models, so they get one of the two clips of each speaker and language.
HALF_SAMPLE_SCRIPTS = {
    *("check_labels", "compare_systems", "reuse_ubm", "tune_surface", "verify_language")
}
# The quickstart is tested below, and the others in their own files and phonotactics/test_hmm.py.
TESTED_ELSEWHERE = {"identify_directory", "quickstart", "serve", "train_phone_recogniser"}


def read_blocks(page):
    """Return each Python block and its shown output. Padding gives tracebacks the page's lines."""
    text = page.read_text(encoding="utf-8")
    return [
        ("\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2]), match[3] or "")
        for match in BLOCK.finditer(text)
    ]


def assert_same_output(actual, expected):
    """Compare the words. Decimals may differ slightly, since processors differ in precision."""
    assert DECIMAL.sub("", actual).split() == DECIMAL.sub("", expected).split()
    for first, second in zip(DECIMAL.findall(actual), DECIMAL.findall(expected), strict=True):
        precision = 10 ** -len(second.partition(".")[2])
        assert float(first) == pytest.approx(float(second), abs=max(1.5 * precision, 0.02))


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if read_blocks(page)
]
SCRIPTS = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem not in TESTED_ELSEWHERE]


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_s_blocks_print_what_it_shows(page, monkeypatch, capsys):
    # Without a loader, linecache warns when a library such as torch formats the stack on import.
    module = module_from_spec(spec_from_loader("page", SourceFileLoader("page", str(page))))
    monkeypatch.setitem(sys.modules, "page", module)  # so that the page's own classes pickle
    try:
        for block, expected in read_blocks(page):
            exec(compile(block, page, "exec"), vars(module))
            assert_same_output(capsys.readouterr().out, expected)
    except ImportError as error:
        cause = error.__cause__ or error
        if not isinstance(cause, ModuleNotFoundError) or cause.name not in EXTRAS:
            raise
        pytest.skip(f"the rest of {page.name} needs the {EXTRAS[cause.name]} extra")


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_runs_on_the_sample(script, monkeypatch, capsys):
    if "matplotlib" in script.read_text(encoding="utf-8"):
        pytest.importorskip("matplotlib")
    if script.stem in HALF_SAMPLE_SCRIPTS:
        corpus = fishervoice.datasets.load_sample()
        half = corpus._make(column[::2] for column in corpus)
        monkeypatch.setattr(fishervoice.datasets, "load_sample", lambda: half)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert output
    if script.stem in ACCURACY_SCRIPTS:
        accuracies = re.findall(r"([\d.]+)%", output)
        assert accuracies
        assert min(map(float, accuracies)) > 70


def run_quickstart(*arguments):
    runpy.run_path(os.fspath(ROOT / "examples" / "quickstart.py"))["main"](*arguments)
    return joblib.load("languages.joblib")


def test_the_quickstart_runs_on_the_sample(capsys):
    assert run_quickstart().classes_.tolist() == ["de", "en", "es", "fi"]
    output = capsys.readouterr().out
    assert "synthetic" in output
    assert "repeat speakers" not in output
    assert int(re.search(r"(\d+)%", output)[1]) > 70


@pytest.mark.parametrize(
    ("subdirectory", "step", "warns"),
    [
        pytest.param(lambda language, speaker: "", 1, True, id="no speakers"),
        pytest.param(lambda language, speaker: "", 3, True, id="two clips a language"),
        pytest.param(lambda language, speaker: language, 1, True, id="one speaker a language"),
        pytest.param(
            lambda language, speaker: str(speaker < "voice03"), 1, False, id="two speakers"
        ),
    ],
)
def test_the_quickstart_runs_on_a_small_directory(subdirectory, step, warns, capsys):
    for path, language, speaker in zip(
        *(column[:12:step] for column in get_sample_files()), strict=True
    ):
        directory = Path("corpus", language, subdirectory(language, speaker))
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory)
    assert run_quickstart("corpus").classes_.tolist() == ["de", "en"]
    assert ("repeat speakers" in capsys.readouterr().out) == warns


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^   (?:\w+\.)?(\w+)$", text, re.MULTILINE))
    modules = "audio", "datasets", "metrics", "verification"
    public = set(fishervoice.__all__).union(*(vars(fishervoice)[name].__all__ for name in modules))
    assert documented == public - set(modules)

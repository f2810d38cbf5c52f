"""Every public name is documented, and every example in a docstring runs."""

import ast
import doctest
import importlib
import inspect
import sys
from pathlib import Path

import pytest

import fishervoice

ROOT = Path(fishervoice.__file__).parent
SOURCES = sorted(ROOT.rglob("*.py"))
# Words in an example that show what it needs.
NEEDS = {"CTCTokenizer": "transformers"}
NEEDS |= {"Pocketsphinx": "pocketsphinx", "Display": "matplotlib"}
SLOW = (
    "load_pretrained(",
    "Whisper",
    "PretrainedEmbedding",
    "CTCTokenizer",
    "Pocketsphinx",
    "Verifier(",
    "verifier.fit(",
    "Display",
)


def import_source(path):
    name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
    return importlib.import_module(name.removesuffix(".__init__"))


def iterate_doctests():
    """Read the examples from the source: doctest's finder misses classes that changed module."""
    for path in SOURCES:
        module = import_source(path)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if documented and ">>>" in (text := ast.get_docstring(node) or ""):
                name = f"{module.__name__}:{getattr(node, 'name', '')}"
                line = node.body[0].lineno - 1
                yield doctest.DocTestParser().get_doctest(text, vars(module), name, str(path), line)


def get_code(test):
    return "".join(example.source for example in test.examples)


def get_public_objects():
    modules = [fishervoice, *(import_source(path) for path in ROOT.glob("[!_]*/__init__.py"))]
    exports = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {module.__name__: module for module in modules} | exports


def make_case(test):
    slow = any(word in get_code(test) for word in SLOW)
    return pytest.param(test, id=test.name, marks=[pytest.mark.slow] * slow)


DOCTESTS = list(iterate_doctests())


@pytest.mark.parametrize("test", [make_case(test) for test in DOCTESTS])
def test_example(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for word, module in NEEDS.items():
        if word in get_code(test):
            pytest.importorskip(module)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    failed, _ = runner.run(test, out=report.append)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert not failed, "".join(report)


def test_no_example_is_missed():
    prompts = sum(path.read_text("utf-8").count(">>> ") for path in SOURCES)
    assert sum(len(test.examples) for test in DOCTESTS) == prompts > 0


def test_every_public_name_has_a_docstring():
    missing = []
    for name, value in get_public_objects().items():
        if not value.__doc__ or value.__doc__.startswith(f"{name}("):  # a dataclass makes one up
            missing.append(name)
        for base in getattr(value, "__mro__", ()):
            if base.__module__.startswith("fishervoice"):
                missing += [
                    f"{name}.{member}"
                    for member in vars(base)
                    if not member.startswith("_")
                    and (
                        callable(attribute := getattr(value, member))
                        or isinstance(attribute, property)
                    )
                    and not inspect.getdoc(attribute)
                ]
    assert missing == []

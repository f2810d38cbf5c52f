"""Development tasks: ``nox -l`` lists them."""

import os
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests", "docs"]
PEERS = ["librosa", "kaldi-native-fbank", "ctranslate2"]


@nox.session
def tests(session):
    """Run the tests; `-- -m slow` runs the slow ones."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
def wheel(session):
    """Open the stored models and run the quickstart with nothing but the wheel installed."""
    session.install(".")
    root = Path.cwd()
    session.chdir(session.create_tmp())
    session.run("python", root / "examples" / "quickstart.py")
    session.run("python", root / "tests" / "stored" / "models.py", "check")


@nox.session
def lint(session):
    """Check style."""
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session):
    """Check the package's types."""
    session.install("-e", ".[dev]")
    session.run("mypy")


@nox.session
def docs(session):
    """Build the manual in docs/_build."""
    session.install("-e", ".[dev,plot]")
    session.run("sphinx-build", "-W", "docs", "docs/_build")


@nox.session
def bench(session):
    """Run all benchmarks, or those named after `--`."""
    session.install("-e", ".[test,phones,whisper]")
    # Separately, because librosa's Numba lags a NumPy release behind and so downgrades it.
    session.install(*PEERS)
    session.run("python", "-m", "tests.benchmarks", *session.posargs)


@nox.session
def bob(session):
    """Benchmark against bob.learn.em, which needs Python 3.11 and older libraries."""
    session.install("-e", ".[test]")
    peer = Path(session.create_tmp(), "bob")
    session.run("python3.11", "-m", "venv", peer, external=True)
    python = str(peer / ("Scripts" if os.name == "nt" else "bin") / "python")
    requirements = "bob.learn.em==3.3.1", "scikit-learn<1.6", "numpy<2"
    session.run(python, "-m", "pip", "install", "-q", *requirements, external=True)
    session.run("python", "-m", "tests.benchmarks", "bob", env={"BOB_PYTHON": python})

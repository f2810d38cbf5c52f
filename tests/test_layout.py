"""The package's layers, and what importing it costs."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fishervoice

ROOT = Path(fishervoice.__file__).parent
# Data flows down this list, and each entry may import only those above it.
LAYERS = [
    *("_base", "audio", "vad", "execution", "features", "ubm", "subspace", "neural"),
    *("phonotactics", "classifiers", "pipeline", "metrics", "calibration", "segmentation"),
    *("verification", "datasets", "pretrained", "recipes"),
]
# `fishervoice.audio` exports these documented names lazily.
REEXPORTS = {f"fishervoice.execution.{name}" for name in ("Frames", "find_unusable", "load")}
OPTIONAL = [
    *("matplotlib", "av", "pocketsphinx", "torch", "transformers", "huggingface_hub"),
    *("safetensors", "dask", "distributed", "skops"),
]


def iterate_imported_names(source, package):
    """Yield the full name of all that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def list_imports(pattern):
    for path in ROOT.glob(pattern):
        package = ".".join(path.parent.relative_to(ROOT.parent).parts)
        for name in iterate_imported_names(path.read_text("utf-8"), package):
            yield path.name, name


def test_every_form_of_import_is_found():
    source = "import a.b\nfrom . import c\ndef f():\n    from ..d import e"
    assert list(iterate_imported_names(source, "top.sub")) == ["a.b", "top.sub.c", "top.d.e"]


def test_every_package_is_a_layer():
    entries = {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    assert entries == {"__init__", *LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_layers_through_their_init(layer):
    imports = [*list_imports(f"{layer}.py"), *list_imports(f"{layer}/**/*.py")]
    assert imports
    violations = []
    for file, name in imports:
        package, *path = name.split(".")
        is_reexport = (layer, file) == ("audio", "__init__.py") and name in REEXPORTS
        if package == "fishervoice" and path[0] != layer and not is_reexport:
            is_earlier = path[0] in LAYERS[: LAYERS.index(layer)]
            if not is_earlier or len(path) != 2 or path[1].startswith("_"):
                violations.append((file, name))
    assert violations == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_calls_no_private_method_of_another_object_from_other_layers(layer):
    paths = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    calls = {
        ast.unparse(function)
        for node in nodes
        if isinstance(node, ast.Call)
        and isinstance(function := node.func, ast.Attribute)
        and re.match("_[a-z]", function.attr)
        and function.attr not in {*defined, "_replace", "_asdict"}
        and ast.unparse(function.value) not in ("self", "super()")
    }
    # A classmethod may finish the instance that it builds with an inherited method.
    assert calls <= {"stage._open_cache", "verifier._open_cache"}


@pytest.mark.slow
def test_importing_and_building_recipes_needs_no_optional_dependency():
    # The finder also sees attempts that fail, so the test holds where the extras are absent.
    script = f"""
import sys

class ImportRecorder:
    def find_spec(self, name, path=None, target=None):
        if name in {OPTIONAL}:
            print(name)

sys.meta_path.insert(0, ImportRecorder())
import fishervoice
fishervoice.make_verifier("atvs1"), fishervoice.make_pipeline("whisper")
print("done")
"""
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=ROOT.parent, text=True).split() == ["done"]

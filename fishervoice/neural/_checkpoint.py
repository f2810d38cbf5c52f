"""Hugging Face checkpoints: their revisions, and loading each once in a process."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
lazy import huggingface_hub

from .._base import StrPath, check_choice, import_extra, is_main_thread
from ._backends import Backend, NumpyBackend, TorchBackend
from ._directory import DIGEST_PREFIX, FileStates, check_digest, is_download, stat_files

# transformers changes process-wide settings while it loads, and two threads need only one copy.
_LOADING = threading.RLock()
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def import_torch_extra(module: str) -> Any:
    """Import a module of the `whisper` extra."""
    return import_extra(
        module,
        extra="whisper",
        purpose="A transformers model, a GPU, bfloat16 or a .bin checkpoint",
    )


@dataclass(frozen=True)
class Checkpoint:
    """One exact set of weights, and how to run it. Made by `resolve`; holds only strings."""

    name: str
    revision: str
    device: str
    precision: str

    @classmethod
    def resolve(
        cls,
        name: StrPath,
        revision: str | None = None,
        *,
        device: str = "cpu",
        precision: str = "auto",
    ) -> Checkpoint:
        """Pin a Hub name to a commit, or a directory to the digest of its files.

        An estimator keeps the result's `revision` in `fit` and passes it back afterwards, so that
        it gets the same weights or an error.
        """
        if not isinstance(name, str | os.PathLike):
            raise ValueError(
                f"checkpoint must be a Hugging Face name or a directory; got checkpoint={name!r}."
            )
        name = os.fspath(name)
        precision = _choose_precision(precision, device)
        directory = Path(name).expanduser().resolve()
        if directory.is_dir():
            # A Hub name at a commit is unambiguous, whatever the working directory holds.
            is_pinned_name = _HUB_NAME.fullmatch(name) and _COMMIT.fullmatch(revision or "")
            if not is_pinned_name or is_download(directory, revision):
                return cls(str(directory), check_digest(directory, revision), device, precision)
        elif revision and revision.startswith(DIGEST_PREFIX):
            raise ValueError(
                f"This model needs the checkpoint with digest {revision}, and {name!r} is not "
                "a directory. Copy it there, or set `checkpoint` to its new path."
            )
        return cls(name, _fetch_snapshot(name, revision).name, device, precision)

    def get_shared[Result](self, build: Callable[..., Result], *arguments: Any) -> Result:
        """Return `build(self, *arguments)`, made once for all estimators and threads."""
        # Weights are memory-mapped, so a network must not outlive a change to its files.
        file_states = stat_files(Path(self.name)) if self.is_local else ()
        with _LOADING:
            network: Result = _build_once(file_states, build, self, *arguments)
        return network

    def fetch_file(self, *filenames: str) -> Path:
        """Return the path of the first of `filenames` that exists, downloading it if necessary."""
        directory = Path(self.name) if self.is_local else _fetch_snapshot(self.name, self.revision)
        # Checking the disk for all names first avoids requests for those that do not exist.
        for filename in filenames:
            if (directory / filename).is_file():
                return directory / filename
        for filename in () if self.is_local else filenames:
            with (
                _annotate_load_errors(self.name, self.revision, filename),
                suppress(huggingface_hub.errors.RemoteEntryNotFoundError),
            ):
                return _download_file(self.name, self.revision, filename)
        with _annotate_load_errors(self.name, self.revision, filenames[0]):
            raise FileNotFoundError(f"it has no {filenames[0]}.")

    def read_config(self) -> dict[str, Any]:
        """Return the contents of config.json."""
        return dict(json.loads(self.fetch_file("config.json").read_bytes()))

    @property
    def is_local(self) -> bool:
        """Whether `name` is a directory, rather than a repository on the Hub."""
        return self.revision.startswith(DIGEST_PREFIX)

    @property
    def uses_torch(self) -> bool:
        """Whether the device or the precision is one that NumPy lacks."""
        return (self.device, self.precision) != ("cpu", "float32")

    def make_backend(self) -> Backend:
        """Return the backend for the device and the precision."""
        if not self.uses_torch:
            return NumpyBackend()
        return TorchBackend(import_torch_extra("torch"), self.device, self.precision)

    def load(self, loader: str, **options: Any) -> Any:
        """Return `from_pretrained` of the transformers class called `loader`, for this revision."""
        # transformers prefers a directory to the repository of the same name.
        is_shadowed = not self.is_local and Path(self.name).is_dir()
        source = str(_fetch_snapshot(self.name, self.revision)) if is_shadowed else self.name
        with _silence_transformers(), _annotate_load_errors(self.name, self.revision, '"*.json"'):
            return getattr(import_torch_extra("transformers"), loader).from_pretrained(
                source, revision=self.revision, trust_remote_code=False, **options
            )

    def load_model(self, loader: str, **settings: Any) -> Any:
        """Return the torch module, on the CPU, in the chosen precision, with any `settings`."""
        dtype = getattr(import_torch_extra("torch"), self.precision)
        model, report = self.load(loader, dtype=dtype, output_loading_info=True, **settings)
        # transformers fills missing weights with random numbers. This one is used only in training.
        missing = sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key)
        if missing:
            raise ValueError(
                f"The checkpoint {self.name!r} lacks weights that {type(model).__name__} needs, "
                f"such as {missing[0]}."
            )
        return model.eval().requires_grad_(False)


def limit_worker_threads() -> AbstractContextManager[Any]:
    """Limit torch to one thread, unless the caller is the main thread.

    Unlike `torch.set_num_threads`, the limit applies only to the calling thread.
    """
    if is_main_thread():
        return nullcontext()
    # torch sets each thread's OpenMP count on first use, which would undo the limit.
    import_torch_extra("torch").get_num_threads()
    return threadpool_limits(1, user_api="openmp")  # type: ignore[no-any-return]


@lru_cache(maxsize=4)
def _build_once(cache_key: FileStates, build: Callable[..., Any], *arguments: Any) -> Any:
    return build(*arguments)


def _choose_precision(precision: str, device: str) -> str:
    """Check the device, and turn "auto" into bfloat16 where the hardware has it."""
    check_choice("precision", precision, ("auto", "float32", "bfloat16"))
    if device == "cpu" and precision != "bfloat16":
        # Importing torch takes seconds, so first rule out processors without AVX-512.
        simd = np.show_config(mode="dicts")["SIMD Extensions"]
        if (
            precision == "float32"
            or "X86_V4" not in simd.get("found", ())
            or not find_spec("torch")
        ):
            return "float32"
    torch = import_torch_extra("torch")
    try:
        kind = torch.empty(0, device=device).device.type
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"torch cannot use device={device!r} here: {error}") from error
    if precision != "auto":
        return precision
    if kind == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        # Without these instructions torch emulates bfloat16, which is slower than float32.
        native = kind == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if native else "float32"


@lru_cache
def _fetch_snapshot(name: str, revision: str | None) -> Path:
    """Return the Hub cache's directory for a revision, which is named after the commit."""
    with _annotate_load_errors(name, revision, "config.json"):
        # `hf_hub_download` may send a request even when the file of a commit is on disk.
        cached = huggingface_hub.try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(cached, str) and Path(cached).parent.name == revision:
            return Path(cached).parent
        return _download_file(name, revision, "config.json").parent


def _download_file(name: str, revision: str | None, filename: str) -> Path:
    return Path(huggingface_hub.hf_hub_download(name, filename, revision=revision))


@contextmanager
def _annotate_load_errors(name: str, revision: str | None, filename: str) -> Iterator[None]:
    """Raise `OSError` with advice if `filename` of a checkpoint cannot be found or downloaded."""
    try:
        yield
    except (
        OSError,
        RuntimeError,  # from Xet, the Hub's transport for large files
        huggingface_hub.errors.HFValidationError,
        huggingface_hub.utils.httpx.HTTPError,
    ) as error:
        # A repository may hold the same weights in several formats.
        filenames = " ".join(dict.fromkeys(["config.json", "model.safetensors", filename]))
        command = f"hf download {name} {filenames}" + (
            f" --revision {revision}" if revision else ""
        )
        advice = (
            "Check that the directory holds all that `save_pretrained` writes"
            if revision and revision.startswith(DIGEST_PREFIX)
            else "It is not a directory with that revision; if it is a Hugging Face name, fetch it "
            f"with `{command}`"
        )
        raise OSError(f"Cannot load the checkpoint {name!r}. {advice}. Cause: {error}") from error


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Suppress transformers' load report, since `load_model` checks for missing weights."""
    logging = import_torch_extra("transformers").logging
    with _LOADING:
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)

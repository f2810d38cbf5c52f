"""Audio file discovery and path resolution."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from .._base import StrPath

# A superset of the decodable formats: `fit` reports a file that it cannot decode, whereas a file
# skipped here would go unnoticed.
_SUFFIX_NAMES = """
3g2 3ga 3gp 3gpp aac ac3 aif aifc aiff al alac alaw amr ape asf au avi avr awb bwf caf ds2 dss
dts dvf eac3 f4a flac flv g722 g729 gsm ircam m2ts m4a m4b m4p m4r m4v mka mkv mov mp1 mp2 mp3 mp4
mpa mpc mpeg mpg mpga msv mts mxf nist oga ogg ogv oma opus paf pcm pvf qcp ra raw rf64 rm sd2 sf
shn silk sln snd sph spx svx tak tta ul ulaw voc vox w64 wav wave weba webm wma wmv wv wv1 wv2 wve
"""
AUDIO_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIX_NAMES.split())
_AUDIO_SIGNATURE = re.compile(
    rb"(RIFF|RF64)....WAVE|FORM....AIF|fLaC|OggS|NIST_1A|caff\0|\.snd\0|#!AMR"
    rb"|ID3[\2-\4]|\xff[\xe3\xf1\xf3\xfb]|....ftyp(M4A|mp4|isom|3gp)|\x1aE\xdf\xa3",
    re.DOTALL,
)
_SYSTEM_DIRECTORIES = {
    "$RECYCLE.BIN",
    "@eaDir",
    "__MACOSX",
    "lost+found",
    "System Volume Information",
}


def find_audio_files(directory: StrPath) -> list[str]:
    """List the audio files at any depth below a directory.

    A file is audio if its suffix, in any case, or its signature is that of an audio or video
    format. Names that start with a dot and system directories such as ``__MACOSX`` are skipped.
    Symbolic links are followed.

    Parameters
    ----------
    directory : path
        The directory to search.

    Returns
    -------
    list of str
        Absolute paths, sorted. Empty if there is no audio.

    Raises
    ------
    ValueError
        If `directory` is not a directory, or a link to a directory is cyclic or broken.

    See Also
    --------
    read_folders : The same files, labelled by their directories.
    """
    return sorted(map(str, iter_audio_files(resolve_directory(directory))))


def iter_audio_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the audio files below `directory`, depth first and sorted by name."""
    if (target := directory.resolve()) in ancestors:
        raise ValueError(f"{directory} is a cyclic link to the directory {target}.")
    for path in list_visible_paths(directory):
        if path.is_dir():
            yield from iter_audio_files(path, ancestors | {target})
        elif path.name.lower().endswith(AUDIO_SUFFIXES) or _has_audio_signature(path):
            yield path
        elif not path.suffix and not path.exists():
            raise ValueError(f"{path} is a broken link, possibly to a directory of clips.")


def list_visible_paths(directory: Path) -> list[Path]:
    """List a directory sorted by name, without hidden files and system directories."""
    paths = (
        path
        for path in directory.iterdir()
        if not path.name.startswith(".") and path.name not in _SYSTEM_DIRECTORIES
    )
    return sorted(paths, key=lambda path: path.name)


def resolve_directory(directory: StrPath) -> Path:
    """Return the absolute path of a directory that must exist."""
    path = Path(directory).expanduser().resolve()
    if not path.is_dir():
        raise ValueError(f"{path} is not a directory.")
    return path


def resolve_path(path: str, root: Path) -> str:
    """Return the absolute form of a listed path, which may have Windows separators."""
    path = path.replace("\\", "/").replace("/", os.sep)
    absolute_path = os.path.join(root, path)  # noqa: PTH118 (Path is slower)
    if path.isascii() or os.path.isfile(absolute_path):  # noqa: PTH113
        return absolute_path
    # File names are NFD on macOS and usually NFC elsewhere.
    candidates = (str(root / normalize(form, path)) for form in ("NFC", "NFD"))
    return next(filter(os.path.isfile, candidates), absolute_path)


def _has_audio_signature(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _AUDIO_SIGNATURE.match(file.read(12)) is not None

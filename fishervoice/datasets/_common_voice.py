"""Mozilla Common Voice: Scripted Speech and Spontaneous Speech."""

from collections.abc import Iterator
from pathlib import Path

from .._base import StrPath
from ._corpus import Corpus, Entry, make_corpus
from ._files import list_visible_paths, resolve_directory, resolve_path
from ._table import normalize_column_name, parse_table, read_lines

_SPONTANEOUS_PREFIX = "ss-corpus-"
# Spontaneous Speech assigns a split only to validated recordings.
_VALIDATED_SPLITS = ("train", "dev", "test")


def read_common_voice(
    folder: StrPath, *, split: str | None = None, speakers: bool = True, check_files: bool = True
) -> Corpus:
    """Read one language of Mozilla Common Voice, or a directory of languages.

    In Scripted Speech, the language is the ``locale`` column, or the directory's name in releases
    without that column. In Spontaneous Speech, it is the locale in the name of
    ``ss-corpus-{locale}.tsv``. The speaker is the ``client_id``.

    Parameters
    ----------
    folder : path
        A language's directory, which contains the TSV files and ``clips`` or ``audios``, or a
        directory of those.
    split : str, optional
        The subset to read, such as ``"train"``, ``"dev"``, ``"test"`` or ``"validated"``. By
        default, the validated clips of Scripted Speech and all clips of Spontaneous Speech, where
        validation applies to the transcription.
    speakers : bool, default=True
        Whether to read the speakers.
    check_files : bool, default=True
        Whether a missing audio file raises an error.

    Returns
    -------
    Corpus
        Sorted by directory name, then in each file's row order.

    Raises
    ------
    ValueError
        With the file, the row and the cause.
    """
    root = resolve_directory(folder)
    scripted_name = f"{split or 'validated'}.tsv"
    files = _find_tables(root, scripted_name) or [
        file for path in list_visible_paths(root) for file in _find_tables(path, scripted_name)
    ]
    if not files:
        raise ValueError(
            f"Neither {root} nor a directory directly inside it contains {scripted_name} or "
            f"{_SPONTANEOUS_PREFIX}{{locale}}.tsv."
        )
    entries = (
        entry if speakers else entry._replace(speaker="")
        for file in files
        for entry in (
            _iter_spontaneous_entries(file, split)
            if file.name.startswith(_SPONTANEOUS_PREFIX)
            else _iter_scripted_entries(file)
        )
    )
    return make_corpus(entries, root, check_files=check_files)


def _find_tables(directory: Path, scripted_name: str) -> list[Path]:
    """Return the TSV files that a language's directory must have; none for other directories."""
    files = sorted(directory.glob(f"{_SPONTANEOUS_PREFIX}*.tsv"))
    if not files and (directory / "audios").is_dir():
        raise ValueError(f"{directory} contains audios but no {_SPONTANEOUS_PREFIX}{{locale}}.tsv.")
    if (directory / scripted_name).is_file() or (directory / "clips").is_dir():
        files.append(directory / scripted_name)
    return files


def _iter_rows(file: Path, columns: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's location and cells. `columns` are required; the first is the path."""
    required_names = [normalize_column_name(name) for name in columns]
    table = parse_table(
        read_lines(file),
        file,
        lambda row: set(required_names) <= set(map(normalize_column_name, row)),
        f"the columns {columns}.",
    )
    names = [normalize_column_name(name) for name in table.header]
    for location, cells in table.rows:
        row = dict(zip(names, cells, strict=True))
        if not row[required_names[0]]:
            raise ValueError(f"{location}: the {columns[0]} is empty.")
        yield location, row


def _iter_scripted_entries(file: Path) -> Iterator[Entry]:
    clip_directory = file.parent / "clips"
    first_locale = None
    for location, row in _iter_rows(file, ["path", "client_id"]):
        locale = row.get("locale", "")
        first_locale = locale if first_locale is None else first_locale
        if locale != first_locale:
            raise ValueError(
                f"{location}: the locale is {locale!r}, but {first_locale!r} in the first row. "
                "For a list of several languages, use read_list."
            )
        path = resolve_path(row["path"], clip_directory)
        # The releases of early 2019 omit the suffix.
        if "." not in row["path"] and not Path(path).is_file():
            path += ".mp3"
        yield Entry(location, path, locale or file.parent.name, row["clientid"])


def _iter_spontaneous_entries(file: Path, split: str | None) -> Iterator[Entry]:
    clip_directory = file.parent / "audios"
    # The `language` column has the language's name, which would not match Scripted Speech.
    locale = file.stem.removeprefix(_SPONTANEOUS_PREFIX)
    selected_splits = _VALIDATED_SPLITS if split == "validated" else (split,)
    columns = ["audio_file", "client_id", *(["split"] if split else [])]
    for location, row in _iter_rows(file, columns):
        if not split or row["split"] in selected_splits:
            path = resolve_path(row["audiofile"], clip_directory)
            yield Entry(location, path, locale, row["clientid"])

"""Identify the language of every clip in a directory or a manifest, and write a CSV file.

    python examples/identify_directory.py SOURCE [--output languages.csv] [--model base]

A manifest is any list that `fishervoice.datasets.read_list` reads; its languages are checked as
claims. Each batch is appended when it is finished. Run the same command again to resume.

An unreadable or speechless clip gets a row with its error. Loading a pickle can execute arbitrary
code, so pass only a trusted model.
"""

import argparse
import codecs
import csv
import io
import math
import os
import sys
from collections import Counter
from pathlib import Path

import joblib

import fishervoice
from fishervoice.datasets import find_audio_files, read_list

PRETRAINED_NAMES = "base", "small", "large"


def format_cell(value, escape_prefix="'"):
    """Return the text of a CSV cell that a spreadsheet will not evaluate as a formula."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{round(value, 4):.15g}"
    text = "" if value is None else str(value)
    if isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@")):
        text = escape_prefix + text
    return text.encode(errors="backslashreplace").decode()  # a file name need not be valid Unicode


def format_path(path, directory):
    """Return the cell of `path`, relative to `directory` if it is below it."""
    path = Path(path)
    relative = path.relative_to(directory) if path.is_relative_to(directory) else path
    return format_cell(relative.as_posix(), "./")  # unlike an apostrophe, "./" keeps it valid


def read_source(source):
    """Return the clips, their claims or None, and the cells that identify each clip's row."""
    if not source.exists():
        raise ValueError(f"{source} is not a directory or a manifest.")
    if source.is_dir():
        if not (paths := find_audio_files(source)):
            raise ValueError(f"{source} contains no audio files.")
        return paths, None, [{"clip": format_path(path, source.resolve())} for path in paths]
    clips, claims, _ = read_list(source, speakers=False, check_files=False)
    keys = []
    for clip, claim in zip(clips, claims, strict=True):
        key = {"clip": format_path(getattr(clip, "source", clip), source.parent)}
        key |= {
            name: format_cell(getattr(clip, name, None)) for name in ("start", "end", "channel")
        }
        keys.append(key | {"claimed": format_cell(claim)})
    return clips, claims, keys


def encode_rows(rows):
    """Return `rows` as CSV, with every cell quoted."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def recover_rows(file, columns):
    """Yield the complete rows of `file`. Then remove a partial one, or write a missing header."""
    header = codecs.BOM_UTF8 + encode_rows([columns])  # Excel needs the byte-order mark
    file.seek(0)
    if not header.startswith(start := file.read(len(header))):
        raise ValueError(f"{file.name} does not have the columns {columns}; use another --output.")
    file.write(header[len(start) :])
    size, record = file.seek(len(header)), b""
    for line in file:
        record += line
        # An odd number of quotes means that the line break is inside a cell.
        if record.endswith(b"\n") and record.count(b'"') % 2 == 0:
            yield dict(zip(columns, next(csv.reader([record.decode()])), strict=True))
            size, record = size + len(record), b""
    file.truncate(size)


def write_rows(verifier, source, file, batch_size):
    """Append the rows that `file` lacks; return their number, and how many have an error."""
    clips, claims, keys = source
    columns = list(keys[0] | verifier.identify_clips([], claimed=None if claims is None else []))
    finished = Counter(tuple(map(row.get, keys[0])) for row in recover_rows(file, columns))
    pending = []
    for index, key in enumerate(keys):
        finished[cells := tuple(key.values())] -= 1  # a manifest may repeat a clip
        if finished[cells] < 0:
            pending.append(index)
    tables = verifier.set_params(verbose=True).identify_batches(
        [clips[index] for index in pending],
        claimed=None if claims is None else claims[pending],
        batch_size=batch_size,
    )
    indices, error_count = iter(pending), 0
    for table in tables:
        rows = [
            dict(zip(table, map(format_cell, values), strict=True)) | keys[next(indices)]
            for values in zip(*table.values(), strict=True)
        ]
        file.write(encode_rows([row[name] for name in columns] for row in rows))
        file.flush()
        os.fsync(file.fileno())
        error_count += sum(map(bool, table["error"]))
    return len(pending), error_count


def load_verifier(model):
    """Return the pretrained verifier with the name `model`, or the one in that file."""
    if model is None:
        return fishervoice.load_pretrained()
    if model in PRETRAINED_NAMES:
        return fishervoice.load_pretrained(model)
    if not isinstance(verifier := joblib.load(model), fishervoice.LanguageVerifier):
        raise ValueError(f"--model must be a LanguageVerifier; got {type(verifier).__name__}.")
    return verifier


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a directory or a manifest")
    parser.add_argument("--output", type=Path, default="languages.csv", help="default: %(default)s")
    parser.add_argument("--model", help=f"one of {PRETRAINED_NAMES}, or a verifier's joblib file")
    parser.add_argument("--batch-size", type=int, default=64, help="default: %(default)s clips")
    parser.add_argument("--n-jobs", type=int, help="the number of workers; -1 uses all cores")
    arguments = parser.parse_args(argv)
    try:
        source = read_source(arguments.source.expanduser().absolute())
        with arguments.output.open("a+b") as file:
            verifier = load_verifier(arguments.model).set_params(n_jobs=arguments.n_jobs)
            row_count, error_count = write_rows(verifier, source, file, arguments.batch_size)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to resume.")
    print(f"Wrote {row_count} rows to {arguments.output}, {error_count} with an error.")
    if skipped_count := len(source[0]) - row_count:
        print(f"Skipped {skipped_count} clips that already had a row.")


if __name__ == "__main__":
    main()

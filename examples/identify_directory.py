"""Identify the language of every audio file below a directory, and write a CSV file.

    python examples/identify_directory.py DIRECTORY [--output languages.csv] [--model MODEL]

An unreadable or speechless file gets a row with its error. Loading a pickle can execute arbitrary
code, so pass only a trusted model.
"""

import argparse
import csv
import math
from pathlib import Path

import joblib

import fishervoice
from fishervoice.datasets import find_audio_files


def format_cell(value, escape_prefix="'"):
    """Return a CSV cell that a spreadsheet will not evaluate as a formula."""
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 4)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return escape_prefix + value
    return value


def write_table(table, directory, output_path):
    """Write the result of `identify_clips`, with paths relative to `directory`."""
    # Excel needs the byte-order mark, and a file name need not be valid Unicode.
    with output_path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, list(table), quoting=csv.QUOTE_STRINGS)
        writer.writeheader()
        for index, clip in enumerate(table["clip"]):
            row = {name: format_cell(column.item(index)) for name, column in table.items()}
            # Unlike an apostrophe, "./" leaves the path valid.
            row["clip"] = format_cell(Path(clip).relative_to(directory).as_posix(), "./")
            writer.writerow(row)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--output", type=Path, default="languages.csv", help="default: %(default)s")
    parser.add_argument("--model", help="a verifier's joblib file; by default the pretrained model")
    parser.add_argument("--n-jobs", type=int, help="the number of workers; -1 uses all cores")
    arguments = parser.parse_args(argv)
    directory = arguments.directory.expanduser().resolve()
    try:
        if not (paths := find_audio_files(directory)):
            parser.error(f"{directory} contains no audio files.")
        verifier = (
            joblib.load(arguments.model) if arguments.model else fishervoice.load_pretrained()
        )
        arguments.output.open("a").close()  # fail before the long job if it is not writable
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not isinstance(verifier, fishervoice.LanguageVerifier):
        parser.error(f"--model must be a LanguageVerifier; got {type(verifier).__name__}.")
    table = verifier.set_params(n_jobs=arguments.n_jobs, verbose=True).identify_clips(paths)
    write_table(table, directory, arguments.output)
    error_count = sum(error is not None for error in table["error"])
    print(f"Wrote {len(paths)} rows to {arguments.output}, {error_count} with an error.")


if __name__ == "__main__":
    main()

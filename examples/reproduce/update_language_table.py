"""Rebuild the numbers in the table of `get_language_table`.

    pip install language_data
    python examples/reproduce/update_language_table.py DATA_DIRECTORY

That package holds Unicode CLDR's estimates of each language's speakers.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import langcodes
from pretrained_corpus import partition_clips, read_table
from train_pretrained import N_RECENT_CLIPS

from fishervoice.pretrained._languages import TABLE_PATH


def main():
    data_directory = Path(sys.argv[1])
    lists = map(read_table, (data_directory / "speech").glob("*.tsv"))
    durations = {row["path"]: float(row["seconds"]) for rows in lists for row in rows}
    parts, minutes = partition_clips(data_directory), Counter()
    parts["recent"] = parts["recent"][:N_RECENT_CLIPS]
    for part in "fleurs", "additional", "development", "recent":
        for row in parts[part]:
            minutes[row.language] += durations[row.path] / 60
    table = read_table(TABLE_PATH)
    for row in table:
        speakers = langcodes.Language.get(row["code"]).speaking_population()
        row["speakers"] = round(float(f"{speakers:.2g}"))
        row["training_minutes"] = round(minutes[row["code"]], 1)
    with TABLE_PATH.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, table[0], delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


if __name__ == "__main__":
    main()

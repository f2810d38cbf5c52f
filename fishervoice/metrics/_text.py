"""Escaping of users' labels for terminals and plots."""

import unicodedata


def escape_unprintable(label: object) -> str:
    """Replace line breaks, terminal escapes and other unprintable characters with escape codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(label))


def escape_plot_text(label: object) -> str:
    """Keep Matplotlib from parsing `$` as mathtext, or omitting a label that starts with `_`."""
    text = escape_unprintable(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def get_terminal_width(text: str) -> int:
    """Return the number of terminal columns that printable `text` occupies."""
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)

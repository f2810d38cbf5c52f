"""Progress bars."""

from collections.abc import Iterable

lazy from tqdm.auto import tqdm


def show_progress[Item](
    items: Iterable[Item], description: str | None, total: int | None = None
) -> Iterable[Item]:
    """Wrap `items` in a progress bar if there is a `description`."""
    return tqdm(items, desc=description, total=total) if description else items

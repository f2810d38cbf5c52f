"""Matching of BCP 47 and ISO 639 spellings to a model's labels."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
lazy import langcodes

from .labels import find_indices, normalize_label
from .types import Array


class _Tag(NamedTuple):
    """Canonical subtags. `macrolanguage` is `language` unless that is its dominant member."""

    language: str
    macrolanguage: str
    script: str | None
    territory: str | None
    variants: tuple[str, ...]


def find_label_indices(classes: Array, labels: Iterable[Any]) -> Array:
    """Return each label's index in `classes`, or -1, with any spelling of a language tag.

    An exact label wins. Otherwise subtags are dropped until a class matches, as in RFC 4647's
    lookup. A tag that matches several classes equally well matches none.
    """
    items = list(labels)
    indices = find_indices(classes, items)
    if rows := [row for row in np.flatnonzero(indices < 0) if isinstance(items[row], str)]:
        class_tags = [_parse_tag(label) for label in classes.tolist()]
        matches = {label: _match_tag(label, class_tags) for label in {items[row] for row in rows}}
        indices[rows] = [matches[items[row]] for row in rows]
    return indices


def resolve_labels(labels: Iterable[Any], classes: Array) -> list[Any]:
    """Return `labels`, each replaced by the member of `classes` that it spells, if any.

    Examples
    --------
    >>> resolve_labels(["pt-BR", "ger", "gsw"], np.array(["de", "pt"]))
    ['pt', 'de', 'gsw']
    """
    items = list(labels)
    pairs = zip(items, find_label_indices(classes, items), strict=True)
    return [label if index < 0 else classes.item(index) for label, index in pairs]


def suggest_labels(label: Any, classes: Array, names: Mapping[str, str] | None = None) -> list[str]:
    """Describe the few `classes` whose code or entry in `names` is spelled most like `label`."""
    descriptions = {}
    for code in classes.tolist():
        name = (names or {}).get(code)
        for spelling in (code, name or code):
            descriptions[normalize_label(spelling)] = f"{code!r} ({name})" if name else repr(code)
    nearest = get_close_matches(normalize_label(label), descriptions, n=5, cutoff=0.5)
    return list(dict.fromkeys(descriptions[spelling] for spelling in nearest))


@lru_cache(maxsize=4096)
def _parse_tag(label: Any) -> _Tag | None:
    """Return None unless `label` is a tag of registered subtags, so that other names stay apart."""
    try:
        tag = langcodes.Language.get(normalize_label(label))
    except ValueError:
        return None
    if not (isinstance(label, str) and tag.language and tag.is_valid()) or tag.private:
        return None
    language = tag.extlangs[0] if tag.extlangs else tag.language
    # CLDR treats Bokmål as the default form of Norwegian, but has no alias for it.
    macrolanguage = "no" if language == "nb" else langcodes.standardize_tag(language, macro=True)
    return _Tag(language, macrolanguage, tag.script, tag.territory, tuple(tag.variants or ()))


def _iterate_broader_subtags(tag: _Tag) -> Iterator[tuple[Any, ...]]:
    """Yield (script, territory, variants), from all of those in `tag` to none."""
    for variants, script, territory in product(
        (tag.variants, ()), (tag.script, None), (tag.territory, None)
    ):
        yield script, territory, variants


def _match_tag(label: str, class_tags: list[_Tag | None]) -> int:
    if (tag := _parse_tag(label)) is None:
        return -1
    for field, subtags in product(("language", "macrolanguage"), _iterate_broader_subtags(tag)):
        indices = [
            index
            for index, other in enumerate(class_tags)
            if other and getattr(other, field) == getattr(tag, field) and other[2:] == subtags
        ]
        if indices:
            return indices[0] if len(indices) == 1 else -1
    return -1

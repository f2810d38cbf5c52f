"""Language tags, wherever a verifier takes a language."""

import subprocess
import sys
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import get_language_names
from fishervoice._base import resolve_labels
from fishervoice.verification._input_validation import check_priors, find_columns
from tests.fixtures import get_sample_arrays, get_small_verifier

CLASSES = np.unique([*get_language_names(), "nn", "sq", "yi", "mg"])
SPELLINGS = {
    "pt": ["pt-BR", "pt_BR", "PT", "por", " pt ", "por_Latn", "pt-BR-u-nu-latn"],
    "de": ["ger", "deu", "de-CH-1901"],
    "zh": ["cmn", "zh-TW", "cmn_hans_cn", "zh-cmn-Hans", "chi"],
    "yue": ["yue-Hant-HK", "zh-yue"],
    "no": ["nb", "nb-NO", "nob", "nor"],
    "nn": ["nn-NO", "nno"],
    "tl": ["fil", "fil_PH", "tgl"],
    "jv": ["jw"],
    "he": ["iw", "iw-IL"],
    "yi": ["ji", "ydd"],
    "ar": ["arb", "ar-001"],
    "es": ["es-419"],
}


@pytest.mark.parametrize("code", SPELLINGS)
def test_spellings_resolve_to_the_model_s_code(code):
    assert set(resolve_labels(SPELLINGS[code], CLASSES)) == {code}


def test_every_code_resolves_to_itself_in_upper_case():
    assert resolve_labels(np.strings.upper(CLASSES), CLASSES) == CLASSES.tolist()


def test_related_languages_and_other_names_are_unchanged():
    related = ["gsw", "arz", "ar-arz", "wuu", "zh-min-nan", "kmr", "sco", "lmo"]
    labels = [*related, "und", "", "-", "english", "en-scottish", "de-x-walser", "é", None, 7]
    assert resolve_labels(labels, CLASSES) == labels
    assert resolve_labels(["nn", "yue"], np.array(["no", "zh"])) == ["nn", "yue"]
    assert resolve_labels(["en", 1], np.array([1, 2])) == ["en", 1]


def test_the_most_specific_class_wins_and_an_ambiguous_tag_matches_none():
    classes = np.array(["cmn", "deu", "en", "en-GB", "ger", "nb", "no", "pt-BR", "zh"])
    labels = ["en_gb", "en-Latn-GB", "en-AU", "nb-NO", "nor", "cmn-CN", "zho", "ger", "de", "pt-PT"]
    expected = ["en-GB", "en-GB", "en", "nb", "no", "cmn", "zh", "ger", "de", "pt-PT"]
    assert resolve_labels(labels, classes) == expected


def test_every_argument_takes_tags():
    verifier, clips = get_small_verifier(), get_sample_arrays()[0][::8]
    assert_array_equal(
        verifier.verify(clips, ["ger", "en-GB", "FI"]), verifier.verify(clips, ["de", "en", "fi"])
    )
    assert_allclose(verifier.pair_llr(clips, "spa", "de_AT"), verifier.pair_llr(clips, "es", "de"))
    assert_allclose(
        verifier.llr(clips, priors={"en-US": 2, "en-GB": 1, "spa": 1}, candidates=["eng", "es-MX"]),
        verifier.llr(clips, priors={"en": 3, "es": 1}, candidates=["en", "es"]),
    )
    assert verifier.score(clips, [f"{label}-CH" for label in verifier.predict(clips)]) == 1
    assert verifier.select_languages(["fin", "en-GB"]).classes_.tolist() == ["en", "fi"]
    with pytest.raises(ValueError, match="both the verifier's language 'en'"):
        verifier.pair_llr(clips, "en-US", "en-GB")
    with pytest.raises(ValueError, match="not negative"):
        check_priors({"en-US": 2, "en-GB": -1, "es": 1}, None, np.array(["en", "es"]))


def test_incomplete_priors_list_only_some_languages():
    with pytest.raises(ValueError, match=r"lacks \['af', .* and 125 more\. Give"):
        check_priors({"de": 0.8, "en": 0.2}, None, CLASSES)


def test_an_unknown_language_gets_the_nearest_codes_and_names():
    with pytest.raises(ValueError, match=r"are 'pt' \(Portuguese\)") as error:
        find_columns("language", "portugese", CLASSES, get_language_names())
    assert len(str(error.value)) < 200
    with pytest.raises(ValueError, match=r"nearest spellings are .*'ar'"):
        find_columns("language", "arz", CLASSES)
    verifier = copy(get_small_verifier())
    verifier.language_names_ = {"fi": "Finnish"}
    with pytest.raises(ValueError, match=r"are 'fi' \(Finnish\)"):
        verifier.select_languages(["Finnish", "en"])


@pytest.mark.slow
def test_tags_need_no_language_data():
    script = f"""
import sys
sys.modules["language_data"] = None
import numpy as np
from fishervoice._base import resolve_labels, suggest_labels
classes = np.array({CLASSES.tolist()})
for code, spellings in {SPELLINGS}.items():
    assert set(resolve_labels(spellings, classes)) == {{code}}
print(suggest_labels("german", classes, {{"de": "German"}})[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "'de' (German)\n"

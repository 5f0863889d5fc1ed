"""The ways in which data files and files of predictions write a label."""

import re
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers, Meaning
from lm_eval_claimtasks.files.disk import tidy

# No numbers: 0 is "supports" in some data sets and "refutes" in others.
_SPELLINGS = {
    Meaning.SUPPORT: "support supports supported supporting true yes entail entails entailed "
    "entailment",
    Meaning.REFUTE: "refute refutes refuted refuting false no contradict contradicts contradicted "
    "contradiction",
    Meaning.NOT_ENOUGH_INFO: "nei not_enough_info not_enough_information not_enough_evidence "
    "notenoughinfo noinfo no_info insufficient_information insufficient_evidence neutral "
    "unverifiable",
}


def usual_spellings(answers: Answers) -> dict[str, str]:
    """The label for each common spelling of the verdicts among `answers`."""
    return {
        word: label
        for meaning, label in answers.meanings.items()
        for word in _SPELLINGS[meaning].split()
    }


@lru_cache(maxsize=1024)
def spelling(label: str) -> str:
    """A label in a normal form: lower case, without quotes, and with `_` between its words."""
    text = tidy(label).lower()
    if re.fullmatch(r"[+-]?\d[\d.]*", text):
        return re.sub(r"^\+|\.0+$", "", text)
    # Other signs stay, since they can be all that tells two labels apart.
    words = re.sub(r"^[\"'*]+(?=\w)|(?<=\w)[\"'*.]+$", "", text)
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "_", words)

"""Any text as LaTeX that prints it, with no package.

No character is dropped or changed in meaning. One that is not known here stays as it is, for
LaTeX's own UTF-8 support.
"""

import re
import unicodedata

_ESCAPES = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    # After the end of a row, a bare one of these would be read as an argument of `\\`.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{PRIME}": "$'$",
    "\N{FRACTION SLASH}": "/",
}
_MATH = {
    "≥": "geq",
    "≤": "leq",
    "≠": "neq",
    "≈": "approx",
    "≡": "equiv",
    "≪": "ll",
    "≫": "gg",
    "∝": "propto",
    "∞": "infty",
    "√": "surd",
    "∑": "sum",
    "∏": "prod",
    "∂": "partial",
    "∇": "nabla",
    "∈": "in",
    "∓": "mp",
    "⋅": "cdot",
    "↔": "leftrightarrow",
    "⇒": "Rightarrow",
    "\N{TILDE OPERATOR}": "sim",
    "\N{SCRIPT SMALL L}": "ell",
    "\N{INCREMENT}": "Delta",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING OVERLINE}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}
# By the kind of a character's Unicode decomposition, how to set the characters that it is made of.
_FORMS = {
    "<super>": r"\textsuperscript{%s}",
    "<sub>": r"\textsubscript{%s}",
    "<circle>": r"\textcircled{\scriptsize %s}",
    "<fraction>": r"{\scriptsize\,%s}",
}


def _greek_letter(command: str) -> str:
    case = "CAPITAL" if command.istitle() else "SMALL"
    name = command.upper().replace("LAMBDA", "LAMDA")  # Unicode's spelling.
    return unicodedata.lookup(f"GREEK {case} LETTER {name}")


_COMMANDS = {
    **_ESCAPES,
    **{sign: rf"$\{command}$" for sign, command in _MATH.items()},
    **{_greek_letter(command): rf"$\{command}$" for command in _GREEK.split()},
}


def as_latex(text: str) -> str:
    pieces: list[str] = []
    for character in unicodedata.normalize("NFC", text):
        if character in _ACCENTS:
            letter = pieces.pop() if pieces else ""
            pieces.append(rf"\{_ACCENTS[character]}{{{letter}}}")
        else:
            pieces.append(_character(character))
    return re.sub("-(?=-)", "-{}", "".join(pieces))  # Two hyphens would become a dash.


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    kind, _, codes = unicodedata.decomposition(character).partition(" ")
    if not kind.startswith("<"):
        return character
    # Full-width punctuation and ligatures, which pdfLaTeX lacks, become their plain characters.
    parts = "".join(chr(int(code, 16)) for code in codes.split())
    return _FORMS.get(kind, "%s") % as_latex(parts)

"""Any text as LaTeX that compiles under every engine, without a package."""

# ruff: noqa: RUF001

import re
import unicodedata

_ASCII = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # At the start of a row, these would be read as part of the \\ before them.
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # The default text font has only curly quotes.
}
_LIGATURE = re.compile(r"(?<=[-–])(?=-)|(?<=,)(?=,)")

_MATHS = dict(
    re.findall(
        r"(\S)(\S+)",
        r"""
        α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda
        μ\mu ν\nu ξ\xi οo π\pi ρ\rho ς\varsigma σ\sigma τ\tau υ\upsilon φ\varphi χ\chi ψ\psi
        ω\omega ϵ\epsilon ϑ\vartheta ϕ\phi ϖ\varpi ϱ\varrho Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi
        Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega Α\mathrm{A} Β\mathrm{B} Ε\mathrm{E} Ζ\mathrm{Z}
        Η\mathrm{H} Ι\mathrm{I} Κ\mathrm{K} Μ\mathrm{M} Ν\mathrm{N} Ο\mathrm{O} Ρ\mathrm{P}
        Τ\mathrm{T} Χ\mathrm{X} ≥\geq ≤\leq ⩾\geq ⩽\leq ≧\geq ≦\leq ≠\neq ≈\approx ≡\equiv ∼\sim
        ≃\simeq ≅\cong ∝\propto ≪\ll ≫\gg −- ±\pm ∓\mp ×\times ÷\div ⋅\cdot ∙\bullet ∘\circ ∗\ast
        ∕/ ∞\infty √\surd ∑\sum ∏\prod ∫\int ∂\partial ∇\nabla ∆\Delta ∈\in ∉\notin ∋\ni ⊂\subset
        ⊃\supset ⊆\subseteq ⊇\supseteq ∩\cap ∪\cup ∅\emptyset ∀\forall ∃\exists ∧\wedge ∨\vee
        ⊕\oplus ⊗\otimes ⊥\perp ∥\parallel ∣\mid ∠\angle ′{}' ″{}'' ℓ\ell ℏ\hbar ℵ\aleph
        →\rightarrow ←\leftarrow ↑\uparrow ↓\downarrow ↔\leftrightarrow ⇒\Rightarrow ⇐\Leftarrow
        ⇔\Leftrightarrow ↦\mapsto ⋯\cdots ⌊\lfloor ⌋\rfloor ⌈\lceil ⌉\rceil ⟨\langle ⟩\rangle
        """,
    )
)
# Combining accents. Those above have a command for a plain letter, and one for anything else.
_ABOVE = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030c": ("v", "check"),
}
_BELOW = {"\u0323": "d", "\u0327": "c", "\u0331": "b"}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}
_CHARACTER = re.compile(".[\u0300-\u036f]*", re.DOTALL)

# Prints a character if the engine or the document knows it, and otherwise the second argument.
# Some letters that pdfLaTeX knows are missing from its default encoding, OT1.
_MACRO = r"\glmkitchar"
_DEFINITION = r"""\providecommand{\glmkitchar}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname{\edef\now{\csname f@encoding\endcsname}\def\old{OT1}%
  \ifx\now\old\fontencoding{T1}\selectfont\fi#1}\else#2\fi\fi}%
"""


def escape(text: str) -> str:
    """The text with nothing in it that LaTeX would obey, join or stop at."""
    text = unicodedata.normalize("NFC", text)
    return _LIGATURE.sub("{}", _CHARACTER.sub(lambda found: _with_accents(found[0]), text))


def with_definitions(source: str) -> str:
    """Escaped text, after the one definition of any command that it needs."""
    return _DEFINITION + source.replace(_DEFINITION, "") if _MACRO in source else source


def _with_accents(letter: str) -> str:
    """One character, and any accents that Unicode cannot join to it."""
    text = _character(letter[0])
    for accent in sorted(letter[1:], key=lambda accent: accent not in _ABOVE):
        if accent in _BELOW:
            text = rf"\{_BELOW[accent]}{{{text}}}"
        elif accent not in _ABOVE:
            text += _character(accent)
        elif text.isascii() and text.isalpha():
            text = rf"\{_ABOVE[accent][0]}{{{text}}}"
        else:
            text = rf"\ensuremath{{\{_ABOVE[accent][1]}{{\mbox{{{text}}}}}}}"
    return text


def _character(character: str) -> str:
    if character.isascii():
        return _ASCII.get(character, character)
    if character in _MATHS:
        return rf"\ensuremath{{{_MATHS[character]}}}"
    if character in "ßæÆœŒøØłŁ–—°µ":
        return character
    if character == "\ufffd":  # LuaLaTeX takes it for a broken file.
        return "{[}U+FFFD{]}"
    base, *accents = list(unicodedata.normalize("NFD", character))
    if accents and (base.isascii() or base in _MATHS) and set(accents) <= {*_ABOVE, *_BELOW}:
        return character if character <= "ÿ" else _with_accents(base + "".join(accents))
    kind = unicodedata.decomposition(character).partition(" ")[0]
    plain = unicodedata.normalize("NFKC", character)
    if kind in _SCRIPTS:
        return f"{_SCRIPTS[kind]}{{{escape(plain)}}}"
    spelled = escape(plain) if plain != character and plain.isascii() else None
    return f"{_MACRO}{{{character}}}{{{spelled or f'[U+{ord(character):04X}]'}}}"

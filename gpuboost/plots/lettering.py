"""Users' names and numbers, as text that matplotlib draws as it was typed."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from matplotlib import font_manager, rcParams
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from gpuboost.inspection.words import visible

SIZE = 9.0  # points
_BREAKS = [re.compile(".{4,}" + each) for each in (", ?", " (?=and )", " ", "[-_/.]")]


def brief(name: object, most: int = 44) -> str:
    """One line of at most `most` characters. A longer one loses its middle, as ends tell apart."""
    text = visible(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def output_text(name: str) -> str:
    """A number alone would not tell what it is."""
    return f"output {name}" if name.replace(".", "").isdecimal() else brief(name, 30)


def wrapped(text: str, most: int, n_lines: int) -> list[str]:
    """Lines end after a comma if they can, or else between words. The last may be `brief`."""
    text = visible(text)
    lines: list[str] = []
    while len(text) > most and len(lines) + 1 < n_lines:
        end = next((found.end() for each in _BREAKS if (found := each.match(text[:most]))), most)
        lines.append(text[:end].rstrip())
        text = text[end:].lstrip()
    return [*lines, brief(text, most)]


def number(value: float, sign: str = "", digits: int = 4) -> str:
    """Some significant digits, or all those of a whole part that is not huge."""
    is_large = 10 ** (digits - 1) <= abs(value) < 1e10
    text = format(value + 0.0, f"{sign},.0f" if is_large else f"{sign}.{digits}g")
    return text.replace("-", "\N{MINUS SIGN}")


def literal(text: str) -> str:
    """Escaped, and not just marked as plain, since a tick that is made anew forgets the mark."""
    return text.replace("$", r"\$")


def write(artist: Text, text: str) -> Text:
    artist.set(text=literal(text), parse_math=True, usetex=False)
    if not text.isascii():
        artist.set_fontfamily(_families(text))
    return artist


def width(lines: Iterable[str], size: float = SIZE) -> float:
    """Of the widest line, in points."""
    font = font_manager.FontProperties(size=size)
    widths = [0.0]
    for line in lines:
        font.set_family(_families(line))
        widths.append(text_to_path.get_text_width_height_descent(line, font, False)[0])
    return max(widths)


def _families(text: str) -> list[str]:
    """The user's own, and then installed ones for the characters that those lack."""
    families = list(rcParams["font.family"])
    own = font_manager.findfont(font_manager.FontProperties())
    for character in sorted({each for each in text if each > "~"}):
        if not _has(own, character):
            families += [each for each in _family_with(character) if each not in families]
    return families


@lru_cache(4096)
def _family_with(character: str) -> Sequence[str]:
    """One name, of a sans-serif font if possible, or none."""
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        is_regular = (font.style, font.weight) == ("normal", 400)
        is_stand_in = font.name.replace(" ", "").lstrip(".").startswith("LastResort")
        if is_regular and not is_stand_in and _has(font.fname, character):
            return [font.name]
    return []


def _has(path: str, character: str) -> bool:
    return font_manager.get_font(path).get_char_index(ord(character)) != 0

"""The look that all pictures share."""

from typing import Any

INK = "#6b7a8c"
PALE = "#94a2b3"  # the whole series, which should not compete with what is marked on it
MUTED = "#555f6b"
DARK = "#1c232b"
# After Okabe and Ito, whose colours stay apart for colour-blind readers.
_COLORS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b4fa3", "#8c6d31"]
_COLORS += ["#b2182b", "#6b8e23"]

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # $ is just a dollar
SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bb",
    "axes.labelcolor": MUTED,
    "axes.formatter.useoffset": False,
    "xtick.color": "#aab2bb",
    "ytick.color": "#aab2bb",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "text.color": DARK,
}


def color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def one_line(text: str, most: int = 48) -> str:
    """Return a user's text as a label can hold it."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}" if count else f"No {noun}{plural}"

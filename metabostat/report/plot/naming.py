"""Users' names as short, plain text in a figure."""

from collections.abc import Iterable
from os.path import commonprefix
from unicodedata import east_asian_width

from metabostat.core.sheet import level_text


def width(label: str) -> float:
    """About how many lower-case letters wide a label is."""
    return sum(1.8 if east_asian_width(letter) == "W" else 1.2 if letter.isupper() else 1 for letter in label)


def text(name: object, limit: int = 28) -> str:
    """A user's name, kept from being read as maths. A long one loses its middle, since isomers differ at the ends."""
    whole = "".join(filter(str.isprintable, " ".join(str(name).split())))
    if width(whole) > limit:
        kept = int(limit * len(whole) / width(whole))
        whole = f"{whole[: kept - kept // 3 - 1]}…{whole[-(kept // 3) :]}"
    return whole.replace("$", r"\$")


def texts(names: Iterable[object], limit: int) -> list[str]:
    """The same for names that stand side by side. Those that would look alike show the part in which they differ."""
    whole = [level_text(name) if isinstance(name, float) else str(name) for name in names]
    short = [text(name, limit) for name in whole]
    labels = []
    for name, label in zip(whole, short, strict=True):
        alike = {other for other, shown in zip(whole, short, strict=True) if shown == label}
        shared = commonprefix(list(alike)) if len(alike) > 1 else ""  # noqa: RUF071
        start = max(len(shared) - limit // 3, 0)
        labels.append(text(f"…{name[start:]}", limit) if start else label)
    return labels

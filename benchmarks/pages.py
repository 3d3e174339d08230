"""Write measured tables into the manual, between the markers that stand for them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def write_into_manual(name, text):
    """Replace what stands between `<!-- measured: name -->` and `<!-- end -->`, in whichever page has them."""
    marked = re.compile(rf"(<!-- measured: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.rglob("*.md"):
        changed, count = marked.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", page.read_text("utf-8"))
        if count:
            page.write_text(changed, "utf-8")
            return
    raise LookupError(f'No page in docs/ has the marker "<!-- measured: {name} -->".')

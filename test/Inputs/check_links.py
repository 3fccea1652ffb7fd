"""Checks the links of README.md, CHANGELOG.md and docs/ in the repository that is named.

Every relative link must lead to a file, and every anchor to a heading. Every page of the manual
must be reachable from its contents, docs/README.md.
"""

import re
import sys
from pathlib import Path


def prose_of(page: Path) -> str:
    """The page without its blocks of code."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[str]:
    text = re.sub(r"`[^`]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)]+)\)", text) if "://" not in link]


def target_of(page: Path, link: str) -> Path:
    path = link.partition("#")[0]
    return (page.parent / path).resolve() if path else page


def fault_in(page: Path, link: str) -> str:
    """What is wrong with the link, or nothing."""
    target, anchor = target_of(page, link), link.partition("#")[2]
    if not target.exists():
        return "there is no such file"
    if anchor and anchor not in anchors_of(target):
        return "there is no such heading"
    return ""


def reachable_from(contents: Path, manual: set[Path]) -> set[Path]:
    reached, waiting = {contents}, [contents]
    while waiting:
        page = waiting.pop()
        found = ({target_of(page, link) for link in links_of(page)} & manual) - reached
        reached |= found
        waiting += found
    return reached


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    manual = set((root / "docs").rglob("*.md"))
    faults = [
        f"{page.relative_to(root)}: {link}: {fault}"
        for page in [root / "README.md", root / "CHANGELOG.md", *sorted(manual)]
        for link in links_of(page)
        if (fault := fault_in(page, link))
    ]
    faults += [
        f"{page.relative_to(root)}: no links lead here from docs/README.md"
        for page in sorted(manual - reachable_from(root / "docs" / "README.md", manual))
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()

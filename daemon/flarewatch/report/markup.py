"""HTML built as a tree, so that every string in it is text and can never become markup."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

POLICY = "default-src 'none'; img-src 'self' file: data:; style-src 'unsafe-inline'"

SHORT = 16
"""A cell of fewer characters is not broken into lines."""


def tag(element: str, *content: Element | str, kind: str = "", **attributes: str) -> Element:
    """`kind` is the CSS class."""
    node = Element(element, attributes | ({"class": kind} if kind else {}))
    for part in content:
        if not isinstance(part, str):
            node.append(part)
        elif len(node):
            node[-1].tail = (node[-1].tail or "") + part
        else:
            node.text = (node.text or "") + part
    return node


def table(heads: Sequence[str], rows: Iterable[Sequence[Element | str]]) -> Element:
    """Columns without any content are left out. On a phone each row becomes a labelled list."""
    rows = list(rows)
    used = [n for n in range(len(heads)) if any(row[n] != "" for row in rows)]

    def cell(n: int, content: Element | str) -> Element:
        node = tag(
            "td", content, kind="short" if isinstance(content, str) and len(content) < SHORT else ""
        )
        node.set("data-head", heads[n])
        return node

    head = tag("thead", tag("tr", *(tag("th", heads[n]) for n in used)))
    body = tag("tbody", *(tag("tr", *(cell(n, row[n]) for n in used)) for row in rows))
    return tag("div", tag("table", head, body), kind="scroll")


def definitions(entries: dict[str, str]) -> Element:
    return tag("dl", *(part for k, v in entries.items() for part in (tag("dt", k), tag("dd", v))))


def document(title: str, body: Iterable[Element], policy: bool) -> str:
    """`policy` forbids scripts. A server that adds its own sends its own policy."""
    head = tag("head", tag("meta", charset="utf-8"))
    if policy:
        head.append(Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}))
    head.append(Element("meta", name="viewport", content="width=device-width, initial-scale=1"))
    head.extend([tag("title", title), tag("style", _style())])
    page = tag("html", head, tag("body", tag("main", *body)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


@cache
def _style() -> str:
    return files("flarewatch.report").joinpath("style.css").read_text("utf-8")

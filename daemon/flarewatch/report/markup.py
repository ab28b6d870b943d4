"""HTML built as a tree, so that every string in it is text and can never become markup."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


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
    head = tag("tr", *(tag("th", text) for text in heads))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), kind="scroll")


def definitions(entries: dict[str, str]) -> Element:
    return tag("dl", *(part for k, v in entries.items() for part in (tag("dt", k), tag("dd", v))))


def document(title: str, *body: Element) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files("flarewatch.report").joinpath("style.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", *body), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"

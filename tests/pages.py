"""Reading the report's HTML as a browser would."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """From a results folder, a page's file, or its content. `text` ends each piece with a bar."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.text, self.links, self.images, self.colours = [], "", [], [], []
        if not isinstance(page, bytes):
            page = (page / "report.html" if page.is_dir() else page).read_bytes()
        self.feed(page.decode().partition("</head>")[2])

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        attributes = dict(attrs)
        self.links += [attributes["href"]] if tag == "a" else []
        self.images += [attributes["src"]] if tag == "img" else []
        self.colours += {"flare", "quiet", "unsure", "idle"} & {
            *attributes.get("class", "").split()
        }

    def handle_data(self, data):
        self.text += f"{data}|"

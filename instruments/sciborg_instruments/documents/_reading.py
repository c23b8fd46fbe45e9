"""Reads PDF, Markdown, HTML and text files into sections. Raises InputError, with the reason."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from pathlib import Path

from sciborg_graph import InputError, read_text
from sciborg_graph.retrieval import Section

_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")
_NOT_READ = (".doc", ".docx", ".odt", ".rtf")
SUFFIXES = (".pdf", ".txt", ".text", ".rst", *_MARKDOWN, *_HTML, *_NOT_READ)
MOST_MEGABYTES, MOST_PDF_MEGABYTES, MOST_PAGES = 10, 200, 5000
_BLOCKS = "p div li tr pre blockquote section article dt dd table ul ol br".split()
_pdfium = threading.Lock()  # PDFium is not thread-safe


def sections_of(path: Path) -> list[Section]:
    suffix, title = path.suffix.lower(), re.sub(r"[_-]+", " ", path.stem)
    if suffix in _NOT_READ:
        raise InputError("its format is not read. Save it as PDF, HTML or text")
    if suffix == ".pdf":
        return _pdf(path, title)
    try:
        text = read_text(path, "document", MOST_MEGABYTES)
    except InputError as error:
        raise InputError(str(error).replace(f"The document {path}", "it")) from None
    if not text.strip():
        raise InputError("it is empty")
    if suffix in _HTML:
        text = _as_markdown(text)
    elif suffix not in _MARKDOWN and "\f" in text:
        return [Section(page, number, title) for number, page in enumerate(text.split("\f"), 1)]
    return list(_by_headings(text, title, hashes=suffix in (*_MARKDOWN, *_HTML)))


def _pdf(path: Path, title: str) -> list[Section]:
    import pypdfium2

    with _pdfium:
        try:
            if path.stat().st_size > MOST_PDF_MEGABYTES * 2**20:
                raise InputError(f"it is larger than the limit of {MOST_PDF_MEGABYTES} MB")
            with pypdfium2.PdfDocument(path) as document:
                if len(document) > MOST_PAGES:
                    raise InputError(f"it has more than the limit of {MOST_PAGES:,} pages")
                pages = [page.get_textpage().get_text_bounded() for page in document]
        except pypdfium2.PdfiumError as error:
            locked = "password" in str(error).lower()
            raise InputError("it needs a password" if locked else "it is damaged") from None
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}") from None
    if not any(re.search(r"[^\W\d_]{3}", text) for text in pages):
        raise InputError("it has no text, as a scan has none. Run it through OCR")
    # PDFium marks a hyphen that only broke a line.
    return [Section(re.sub("[\x02\ufffe]", "", t), n, title) for n, t in enumerate(pages, 1)]


def _as_markdown(html: str) -> str:
    from bs4 import BeautifulSoup, ParserRejectedMarkup

    try:
        page = BeautifulSoup(html, "html.parser")
    except ParserRejectedMarkup:
        raise InputError("it is damaged") from None
    for unseen in page(["script", "style", "template", "noscript", "nav", "head"]):
        unseen.extract()
    for heading in page(re.compile(r"^h[1-6]$")):
        heading.replace_with(f"\n\n{'#' * int(heading.name[1])} {heading.get_text(' ', True)}\n\n")
    for element in page([*_BLOCKS, "td", "th"]):
        element.append("\n\n" if element.name in _BLOCKS else " | ")
    return page.get_text()


def _by_headings(text: str, title: str, *, hashes: bool) -> Iterator[Section]:
    """A heading starts with #, or is underlined."""
    trail: dict[int, str] = {0: title}
    body: list[str] = []
    fenced = False
    for line in text.split("\n"):
        fenced ^= line.lstrip().startswith("```")
        marked = re.fullmatch(r"(#{1,6}) +(\S.{0,200})", line) if hashes else None
        stands_alone = body and body[-1].strip() and not "".join(body[-2:-1]).strip()
        underline = stands_alone and re.fullmatch(r"([*=~-])\1{2,} *", line)
        if fenced or not (marked or underline):
            body.append(line)
            continue
        level = len(marked[1]) if marked else "*=-~".index(line[0]) + 1
        heading = marked[2].rstrip("# ") if marked else body.pop().strip()
        yield Section("\n".join(body), None, " > ".join(trail.values()))
        trail = {depth: name for depth, name in trail.items() if depth < level} | {level: heading}
        body = []
    yield Section("\n".join(body), None, " > ".join(trail.values()))

"""A Markdown extension that checks links to files, and handles those that lead out of docs/.

A link to an example program works on a code host, but the site holds only docs/. So there the link becomes
its text, followed by the file's path in the repository. Zensical's own check would report such a link as
broken, so it is off, and this one replaces it. Zensical still checks anchors.
"""

import logging
import posixpath
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element

from markdown import Extension, Markdown
from markdown.treeprocessors import Treeprocessor
from zensical.extensions.context import ContextPreprocessor

ROOT = Path(__file__).parent.parent


class _Links(Treeprocessor):
    def run(self, root: Element) -> None:
        page = ContextPreprocessor.from_markdown(self.md).page.path
        for element in (*root.iter("a"), *root.iter("img")):
            url = urlsplit(element.get("href") or element.get("src", ""))
            if url.scheme or not url.path:
                continue
            path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page), unquote(url.path)))
            if not (ROOT / path).exists():
                logging.getLogger(__name__).warning("%s links to %s, which does not exist.", page, path)
            elif element.tag == "a" and not path.startswith("docs/"):
                _replace_with_path(element, path)


def _replace_with_path(link: Element, path: str) -> None:
    link.tag = "span"
    link.attrib.clear()
    if "".join(link.itertext()) != path:
        link.tail = f" ({path} in the repository){link.tail or ''}"


class RepositoryLinks(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        # Just after inline markup (20), which makes the links, and before Zensical rewrites them.
        md.treeprocessors.register(_Links(md), "repository_links", 19)


def makeExtension() -> RepositoryLinks:
    return RepositoryLinks()

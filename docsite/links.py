"""A Markdown extension for links that lead out of docs/, such as to an example program.

They work on a code host, but the site holds only docs/. So there the link becomes its text, followed by the
file's path in the repository. tests/test_docs.py checks that the file exists.
"""

import posixpath
from xml.etree.ElementTree import Element

from markdown import Extension, Markdown
from markdown.treeprocessors import Treeprocessor
from zensical.extensions.context import ContextPreprocessor


class _Unlink(Treeprocessor):
    def run(self, root: Element) -> None:
        context = ContextPreprocessor.from_markdown(self.md)
        folder = posixpath.dirname(context.page.path) if context else ""
        for link in root.iter("a"):
            target = link.get("href", "").partition("#")[0]
            path = posixpath.normpath(posixpath.join("docs", folder, target))
            if not target.startswith("../") or path.startswith("docs/"):
                continue
            link.tag = "span"
            link.attrib.clear()
            text = "".join(link.itertext())
            if not path.startswith(text):
                link.tail = f" ({path} in the repository){link.tail or ''}"


class RepositoryLinks(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        # Just after inline markup (20), which makes the links, and before Zensical rewrites them.
        md.treeprocessors.register(_Unlink(md), "repository_links", 19)


def makeExtension() -> RepositoryLinks:
    return RepositoryLinks()

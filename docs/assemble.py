"""Gathers the manual in site/pages for Zensical, with the root's pages and the reference of settings."""

import shutil
from pathlib import Path

from wardflow.config.reference import all_settings, as_markdown

DOCS = Path(__file__).parent
PAGES = DOCS.parent / "site" / "pages"
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}

if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(DOCS, PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for name, page in ROOT_PAGES.items():
        # On the site these lie beside the other pages.
        text = (DOCS.parent / name).read_text(encoding="utf-8").replace("](docs/", "](")
        for other, other_page in ROOT_PAGES.items():
            text = text.replace(f"]({other}", f"]({other_page}")
        (PAGES / page).write_text(text, encoding="utf-8")
    with (PAGES / "settings.md").open("a", encoding="utf-8") as settings:
        settings.write("\n" + as_markdown(all_settings()))

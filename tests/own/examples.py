"""The files and settings of docs/own-models.md."""

import re

import yaml

from tests.support import REPOSITORY

PAGE = (REPOSITORY / "docs/own-models.md").read_text()
REGRESSION, FEATURE, NETWORK, TRAINED_NETWORK = map(
    yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```", PAGE)
)


def write_modules(folder):
    for name, text in re.findall(r"(?ms)^```python\n# (\S+)\n(.*?)^```", PAGE):
        (folder / name).write_text(text)

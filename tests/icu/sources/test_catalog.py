"""The table of formats."""

import subprocess
import sys

from wardflow.icu.sources.catalog import FORMATS
from wardflow.icu.sources.formats import FORMAT_NAMES


def test_each_formats_module_is_in_the_table_under_its_name():
    assert sorted(FORMATS) == sorted(FORMAT_NAMES)


def test_settings_and_the_manifest_load_no_reader():
    modules = "wardflow.icu.config, wardflow.icu.branch, wardflow.icu.sources.steps"
    code = f"import sys, {modules}; print(*{{'pandas', 'pyarrow', 'numpy'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []

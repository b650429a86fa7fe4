"""One module for each format, named like it, with a `FORMAT` that `wardflow.icu.sources.catalog` lists."""

from pkgutil import iter_modules

FORMAT_NAMES = tuple(module.name.replace("_", "-") for module in iter_modules(__path__))
"""Found without importing a reader, so that settings stay quick to load."""

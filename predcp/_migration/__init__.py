"""Open what earlier releases stored. Importing a module of this folder registers its conversions."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

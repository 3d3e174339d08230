"""What the report says about each kind of result. It arranges the result's numbers and computes no statistic."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

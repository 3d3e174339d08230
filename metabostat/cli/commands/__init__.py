"""The commands, one file each. Importing them loads no numerical library."""

from importlib import import_module
from pkgutil import iter_modules

from metabostat.cli.running import Command

COMMANDS: dict[str, Command] = {
    module.name: import_module(f"{__name__}.{module.name}").COMMAND for module in iter_modules(__path__)
}

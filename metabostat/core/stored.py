"""Open the JSON files that users keep: run records, panels and R's reference files. See docs/stored-files.md."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from metabostat.core.errors import InputError

Schema = TypeVar("Schema")


@dataclass(frozen=True)
class StoredFormat:
    """A kind of file, which names its `format` and its version.

    Attributes:
        name: The value of its key "format".
        version: The latest. Every earlier one is read too.
        noun: What a message calls such a file.
        advice: How to get one.
    """

    name: str
    version: int
    noun: str
    advice: str
    version_key: str = "version"
    parse: Callable[[str], object] = msgspec.json.decode

    def read(self, path: Path, schema: type[Schema], migrate: Callable[[dict], dict] = dict) -> Schema:
        """The file's contents, checked against the schema after `migrate` has brought an earlier version up to it."""
        try:
            content = self.parse(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f'"{path}" cannot be read: {error.strerror}. {self.advice}') from error
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InputError(f'"{path}" is not {self.noun}, since it is not JSON in UTF-8: {error}.') from error
        if not isinstance(content, dict) or content.get("format") != self.name:
            raise InputError(f'"{path}" is not {self.noun}. {self.advice}')
        if (version := content.get(self.version_key)) not in range(1, self.version + 1):
            raise InputError(
                f'"{path}" has format version {version}, and this metabostat reads versions up to {self.version}. '
                f"Install {content.get('software', 'the metabostat that it came from')}."
            )
        try:
            return msgspec.convert(migrate(content), schema)
        except msgspec.ValidationError as error:
            raise InputError(f'"{path}" is damaged or incomplete: {error}. Use an unedited copy.') from error

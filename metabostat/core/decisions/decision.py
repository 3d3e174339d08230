"""The `Decision` type, and the decorator that defines a kind of decision by its wording."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import ParamSpec

Values = ParamSpec("Values")


class Decision(str):
    """Something that a default did without being asked. It reads as a sentence; code asks its attributes.

    Attributes:
        code: The kind of decision, such as "batches_adjusted".
        values: The counts and names that the sentence was made from.
        undo: The argument that undoes it, or None.
        clause: What was done, without that argument or a full stop.
    """

    code: str
    values: Mapping[str, object]
    undo: str | None
    clause: str

    def in_blocks(self, blocks: Sequence[str]) -> "Decision":
        """The same decision, for only these blocks of a merged study."""
        made = Decision(f"{', '.join(blocks)}: {self}")
        made.code, made.values, made.undo = self.code, {**self.values, "blocks": tuple(blocks)}, self.undo
        made.clause = f"{', '.join(blocks)}: {self.clause}"
        return made


def decision(undo: str | None = None) -> Callable[[Callable[Values, str]], Callable[Values, Decision]]:
    """Make a function that words a decision return the `Decision`. The function's name is its code.

    The function returns a clause without a full stop. `undo` may hold the function's arguments in braces.
    """

    def define(wording: Callable[Values, str]) -> Callable[Values, Decision]:
        @wraps(wording)
        def decide(*args: Values.args, **kwargs: Values.kwargs) -> Decision:
            values = dict(signature(wording).bind(*args, **kwargs).arguments)
            argument = None if undo is None else undo.format(**values)
            ending = "." if argument is None else f"; {argument} undoes this."
            clause = wording(*args, **kwargs)
            made = Decision(clause + ending)
            made.code, made.values, made.undo, made.clause = wording.__name__, values, argument, clause
            return made

        return decide

    return define

"""Split a formula into its fixed terms and its random ones. formulaic does the algebra, on stand-ins for variables."""

from collections.abc import Sequence
from dataclasses import dataclass

from metabostat.core.errors import InputError
from metabostat.featurewise.formula import tokens as words

Term = tuple[str, ...]
"""The variables that a term multiplies, each as R writes it: ("group", "log(dose)")."""

_OPERATORS = {"+", "-", "*", ":", "/", "^", "(", ")", "%in%"}
_EXAMPLE = '"group * time + age + (1 | subject)"'


@dataclass(frozen=True)
class RandomTerm:
    """What varies at random, and among what: `(1 + time | subject)`.

    Attributes:
        effects: The terms before the bar.
        has_intercept: Whether an intercept is among them.
        grouping: The variables whose combinations are the groups.
        bar: "|", or "||" for effects that do not correlate.
    """

    effects: tuple[Term, ...]
    has_intercept: bool
    grouping: Term
    bar: str = "|"

    @staticmethod
    def intercept(*grouping: str) -> "RandomTerm":
        return RandomTerm((), True, grouping)

    @property
    def is_intercept(self) -> bool:
        return self.has_intercept and not self.effects

    def __str__(self) -> str:
        effects = " + ".join([str(int(self.has_intercept)), *map(label, self.effects)])
        return f"({effects} {self.bar} {label(self.grouping)})"


@dataclass(frozen=True)
class Formula:
    """The right side of a formula.

    Attributes:
        terms: The fixed terms, in R's order.
        has_intercept: False after "- 1" or "0 +".
        random: The random terms, with a nesting such as `a/b` written out.
        response: The name before "~", if there was one.
    """

    terms: tuple[Term, ...]
    has_intercept: bool
    random: tuple[RandomTerm, ...]
    response: str | None = None

    @property
    def fixed_variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term))

    @property
    def slope_variables(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.random for term in each.effects for name in term))

    @property
    def grouping_variables(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.random for name in each.grouping))

    def has_margin(self, term: Term, name: str) -> bool:
        """Whether an earlier term holds the rest of this one, in which case R codes the variable by contrasts."""
        rest = set(term) - {name}
        return not rest or any(rest <= set(earlier) for earlier in self.terms[: self.terms.index(term)])

    def __str__(self) -> str:
        start = [] if self.has_intercept else ["0"]
        return " + ".join([*start, *map(label, self.terms), *map(str, self.random)])


def label(term: Term) -> str:
    return ":".join(term)


def parse(text: str) -> Formula:
    """Read a formula in R's syntax. A response is optional, since each feature is one."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, such as {_EXAMPLE}; got {text!r}.")
    tokens, response = words.split(text), None
    if "~" in tokens:
        left, tokens = tokens[: tokens.index("~")], tokens[tokens.index("~") + 1 :]
        if len(left) > 1:
            raise InputError(
                f'Each feature is the response, so "{words.joined(left)}" cannot stand before "~". Leave it out; '
                "Recipe(transform=) says how the features are transformed."
            )
        response = words.name_of(left[0]) if left else None
    random: list[RandomTerm] = []
    terms, has_intercept = _expand(tokens, random)
    if not terms:
        raise InputError(f'The formula "{text}" has no fixed term to test. Write one such as {_EXAMPLE}.')
    return Formula(terms, has_intercept, tuple(dict.fromkeys(random)), response)


def _expand(tokens: Sequence[str], random: list[RandomTerm] | None = None) -> tuple[tuple[Term, ...], bool]:
    """The terms and whether there is an intercept. Random terms are added to `random`, if they are allowed here."""
    from formulaic import Formula as Algebra
    from formulaic.errors import FormulaicError

    variables: dict[str, int] = {}
    algebra, place = [], 0
    while place < len(tokens):
        token, end = tokens[place], place
        if words.is_name(token):
            end = words.closing(tokens, place + 1) if list(tokens[place + 1 : place + 2]) == ["("] else place
            algebra.append(f"v{variables.setdefault(words.joined(tokens[place : end + 1]), len(variables))}")
        elif token == "(" and random is not None and (found := _random_terms(tokens, place)):
            end = words.closing(tokens, place)
            random += found
            algebra.append("random")
        elif token in _OPERATORS or token.isdecimal():
            algebra.append(token)
        else:
            raise InputError(
                f'"{token}" cannot stand where it does in "{words.joined(tokens)}". A random term goes in brackets, as '
                "in (1 | subject); arithmetic in I(); and a column whose name is not one word in `backticks`."
            )
        place = end + 1
    try:
        expanded = [[factor.expr for factor in term.factors] for term in Algebra(" ".join(algebra))]
    except (FormulaicError, TypeError, ValueError):
        expanded = [["unreadable"]]
    names = {f"v{number}": name for name, number in variables.items()}
    terms = [term for term in expanded if term not in (["1"], ["random"])]
    if any(factor not in names for term in terms for factor in term):
        raise InputError(
            f'"{words.joined(tokens)}" cannot be read as a formula. Join columns by +, *, : or /, add random terms '
            f"with +, and put a column whose name is not one word in `backticks`, as in {_EXAMPLE}."
        )
    return tuple(tuple(name for key, name in names.items() if key in term) for term in terms), ["1"] in expanded


def _random_terms(tokens: Sequence[str], opening: int) -> list[RandomTerm]:
    """The random terms that these brackets hold; none if they only group fixed ones."""
    inner, place = tokens[opening + 1 : words.closing(tokens, opening)], 0
    while place < len(inner) and inner[place] not in ("|", "||"):
        place = 1 + (words.closing(inner, place) if inner[place] == "(" else place)
    if place == len(inner):
        return []
    (effects, has_intercept), groupings = _expand(inner[:place]), _expand(inner[place + 1 :])[0]
    if not groupings or not (effects or has_intercept):
        raise InputError(f'The random term "({words.joined(inner)})" is incomplete. Write it as (1 | subject).')
    return [RandomTerm(effects, has_intercept, grouping, inner[place]) for grouping in groupings]

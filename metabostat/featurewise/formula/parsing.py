"""The fixed and random terms of a formula (Wilkinson and Rogers 1973, Appl Stat 22:392; lme4's bars).

formulaic parses it and expands its terms, with a table of operators that holds only R's, as R binds them.
"""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.algos.tokens_to_ast import tokens_to_ast
from formulaic.parser.types import ASTNode, Operator, OperatorResolver, OrderedSet, Token

from metabostat.core.errors import InputError

Term = tuple[str, ...]
"""The variables that a term multiplies, each as R writes it: ("group", "log(dose)")."""

FEATURE = "feature"
"""What stands for each feature in turn, on the right of a formula that has an outcome."""

_Node: TypeAlias = ASTNode | Token
_EXAMPLE = '"group * time + age + (1 | subject)"'
_PLAIN_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
NAME = re.compile(rf"`[^`\\]+`|{_PLAIN_NAME}")
NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
TEXT = re.compile(r""""[^"\\]*"|'[^'"\\]*'""")
"""Quoted text holds no escapes, so that R ends it where this does."""
WORD = re.compile(rf"{NAME.pattern}|{TEXT.pattern}|{NUMBER.pattern}|%in%|\|\||\*\*|<-|[<>=!]=|\S")
_SPACED = {"+", "-", "*", "<", ">", "<=", ">=", "==", "!=", "=", "&", "|", "||", "%in%", "~"}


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
    def independent_parts(self) -> list["RandomTerm"]:
        """The term itself or, for "||", one for each effect."""
        if self.bar == "|":
            return [self]
        slopes = [RandomTerm((effect,), False, self.grouping) for effect in self.effects]
        return [RandomTerm.intercept(*self.grouping), *slopes] if self.has_intercept else slopes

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


def name_of(word: str) -> str:
    return word.strip("`")


def quoted_name(name: str) -> str:
    """A column's name as a formula spells it: in backticks, unless it is one plain word."""
    return name if re.fullmatch(_PLAIN_NAME, name) else f"`{name}`"


def deparse(text: str) -> str:
    """The text in R's own spelling and spacing, which is how R names terms and coefficients."""
    words = [_respelled(word) for word in WORD.findall(text)]
    parts = []
    for before, word in zip(["(", *words], words, strict=False):
        follows_operand = before not in _SPACED and before not in "(,^/:!"
        if word in _SPACED and follows_operand:
            parts.append(f" {word} ")
        elif follows_operand and word not in "(),^/:":
            parts.append(f" {word}")
        else:
            parts.append(", " if word == "," else word)
    return "".join(parts)


def _respelled(word: str) -> str:
    if NUMBER.fullmatch(word):
        number = float(f"{float(word):.15g}")
        return min(np.format_float_positional(number, trim="-"), np.format_float_scientific(number, trim="-"), key=len)
    if NAME.fullmatch(word):
        return quoted_name(name_of(word))
    if TEXT.fullmatch(word):
        return f'"{word[1:-1]}"'
    return "^" if word == "**" else word


def sides(text: str) -> tuple[str, str]:
    """What stands before "~", which may be nothing, and what stands after it."""
    tilde = _masked(text).find("~")
    return deparse(text[: max(tilde, 0)]), deparse(text[tilde + 1 :])


def arguments_of(text: str, function: str) -> list[tuple[str, str]] | None:
    """The (name, expression) of each argument, if the text is one call of this function. A name may be ""."""
    words = WORD.findall(text)
    if words[:2] != [function, "("] or words[-1] != ")":
        return None
    arguments: list[list[str]] = [[]]
    depth = 0
    for word in words[2:-1]:
        depth += (word == "(") - (word == ")")
        if depth < 0:
            return None
        if word == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(word)
    named = [(each[0], each[2:]) if each[1:2] == ["="] else ("", each) for each in arguments]
    return [(name, deparse(" ".join(expression))) for name, expression in named]


def parse(text: str) -> Formula:
    """Read a formula in R's syntax. A response is optional, since each feature is one."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, such as {_EXAMPLE}; got {text!r}.")
    left, right = sides(text)
    if left and not NAME.fullmatch(left):
        raise InputError(
            f'Each feature is the response, so "{left}" cannot stand before "~". If it is an outcome, add "feature" '
            "on the right. Otherwise leave it out; Recipe(transform=) says how the features are transformed."
        )
    try:
        summands = _summands(_syntax_tree(right or "1"))
        bars = [node for sign, node in summands if sign == "+" and _symbol(node) in ("|", "||")]
        terms, has_intercept = _expand([(sign, node) for sign, node in summands if node not in bars])
        random = [term for bar in bars for term in _random_terms(bar)]
    except (FormulaicError, ValueError, TypeError, RecursionError):
        raise InputError(
            f'"{right}" cannot be read as a formula. Join columns by +, *, : or /, and close each bracket. Add random '
            'terms and "- 1" last, outside any other brackets. Put arithmetic in I(), and a column whose name is not '
            f"one word in `backticks`. An example is {_EXAMPLE}."
        ) from None
    if not terms:
        raise InputError(
            f'The formula "{text}" has no fixed term to test. A random term goes in brackets, as in {_EXAMPLE}.'
        )
    return Formula(terms, has_intercept, tuple(dict.fromkeys(random)), name_of(left) or None)


class _ROperators(OperatorResolver):
    """formulaic's own `%in%` means something else than R's, and its `|` splits a formula into parts."""

    @property
    def operators(self) -> list[Operator]:
        shared = [each for each in DefaultOperatorResolver().operators if each.symbol in ("+", "-", "*", "/", ":")]
        return [
            *shared,
            Operator("in", arity=2, precedence=250, associativity="left", to_terms=_nested_in),
            Operator("^", arity=2, precedence=500, associativity="right", to_terms=_crossed_to_degree),
            Operator("|", arity=2, precedence=0, associativity="left"),
            Operator("||", arity=2, precedence=0, associativity="left"),
        ]


def _nested_in(inner: OrderedSet, outer: OrderedSet) -> OrderedSet:
    return OrderedSet(reduce(operator.mul, outer, term) for term in inner)


def _crossed_to_degree(terms: OrderedSet, degree: OrderedSet) -> OrderedSet:
    crossed = terms
    for _ in range(1, min(int(str(*degree)), len(terms))):
        crossed = OrderedSet(term * other for term in terms for other in crossed)
    return crossed


def _masked(text: str) -> str:
    """The text with letters in place of each name and quotation, so that nothing in them is taken for syntax."""
    return WORD.sub(lambda word: "x" * len(word[0]) if word[0][0] in "`'\"" and len(word[0]) > 1 else word[0], text)


def _syntax_tree(text: str) -> _Node:
    tokens = list(tokenize(_masked(text)))
    for token in tokens:
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            token.token = text[token.source_start : (token.source_end or 0) + 1]
    tree = tokens_to_ast(tokens, _ROperators())
    if tree is None:
        raise ValueError("empty brackets")
    return tree


def _symbol(node: _Node) -> str:
    return node.operator.symbol if isinstance(node, ASTNode) else node.token


def _operands(node: _Node) -> list[_Node]:
    return list(node.args) if isinstance(node, ASTNode) else []


def _summands(node: _Node) -> list[tuple[str, _Node]]:
    """What the outermost sum adds and takes away, from left to right."""
    summands: list[tuple[str, _Node]] = []
    while _symbol(node) in ("+", "-"):
        *left, right = _operands(node)
        summands.insert(0, (_symbol(node), right))
        if not left:
            return summands
        node = left[0]
    return [("+", node), *summands]


def _variables(node: _Node) -> Iterator[str]:
    """In the order written. R has its own ways with a sign, an intercept or nothing in a term, so those are refused."""
    match _symbol(node), _operands(node):
        case "^", [base, Token(token=degree)] if int(degree) > 0:
            yield from _variables(base)
        case (("+" | "-" | "*" | "/" | ":" | "in"), [left, right]):
            yield from _variables(left)
            yield from _variables(right)
            if not node.to_terms():
                raise ValueError("nothing is left in brackets")
        case name, [] if NAME.match(name):
            yield name
        case _:
            raise ValueError("not a term")


def _expand(summands: list[tuple[str, _Node]]) -> tuple[tuple[Term, ...], bool]:
    """The terms by degree, each with its variables in the order first written; and whether there is an intercept."""
    terms: OrderedSet = OrderedSet()
    variables: dict[str, None] = {}
    has_intercept = True
    for sign, node in summands:
        if _symbol(node) in ("0", "1"):
            has_intercept = (sign == "+") == (_symbol(node) == "1")
            continue
        variables |= dict.fromkeys(_variables(node))
        terms = terms | node.to_terms() if sign == "+" else terms - node.to_terms()
    named = [tuple(name for name in variables if name in term.factors) for term in terms]
    return tuple(sorted(named, key=len)), has_intercept


def _random_terms(bar: _Node) -> list[RandomTerm]:
    before, after = _operands(bar)
    effects, has_intercept = _expand(_summands(before))
    groupings, _ = _expand([("+", after)])
    if not groupings or not (effects or has_intercept):
        raise ValueError("incomplete random term")
    return [RandomTerm(effects, has_intercept, grouping, _symbol(bar)) for grouping in groupings]

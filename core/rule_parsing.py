"""Rules from text such as "age > 65 and site in {north, east}", in Python's or R's notation."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from tehbench.core.errors import ContractViolationError, InputError, make_unknown_name_error
from tehbench.core.rules import Condition, Rule
from tehbench.core.variables import Variable

# An apostrophe within a word, as in Crohn's, does not open a quotation.
_QUOTED = r""""(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|`[^`]*`"""
_ENCLOSED = rf"{_QUOTED}|\{{(?:{_QUOTED}|[^}}])*+\}}"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPERATORS = {
    **{symbol: symbol for symbol in ("<=", ">=", "!=", "<", ">")},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "=": "=", "%in%": "="},
    **{"is not in": "!=", "is not": "!=", "not in": "!=", "is in": "=", "is": "=", "in": "="},
}
_OPERATOR = "|".join(rf"\s{x}\b" if x[0].isalpha() else re.escape(x) for x in _OPERATORS)


def parse_rule(text: str, variables: Sequence[Variable]) -> Rule:
    """Return the rule of `text`: conditions on `variables`, joined by "and" or "&"."""
    if text.strip() in ("", "everyone"):
        return Rule()
    by_name = {variable.name: variable for variable in variables}
    # Known names come first, so that one such as "age>=65" or "R and D" stays whole.
    names = "|".join(
        rf"(?<!\w){re.escape(x)}(?!\w)" for x in sorted(by_name, key=len, reverse=True)
    )
    parts = _split_text(text, r"\s+and\s+|&&?", f"{names}|{_ENCLOSED}")
    try:
        return Rule(tuple(_parse_condition(part, names, by_name) for part in parts))
    except InputError as error:
        if len(_split_text(text, r"\s+or\s+|\|", f"{names}|{_ENCLOSED}")) == 1:
            raise
        raise ContractViolationError(
            f"A rule cannot contain 'or' or '|', except as in '(age > 65 or age is missing)'; got "
            f"'{text}'. Use a set of levels, a rule for each alternative, or a mask as selected."
        ) from error


def _split_text(text: str, separator: str, protected: str) -> list[str]:
    cuts = [x.span() for x in re.finditer(f"{protected}|(?P<cut>{separator})", text) if x["cut"]]
    starts, stops = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    return [text[start:stop].strip() for start, stop in zip(starts, stops, strict=True)]


def _parse_condition(text: str, names: str, by_name: dict[str, Variable]) -> Condition:
    bound = rf"(?:(?P<bound>{_NUMBER})\s*(?P<relation><=|≤|<)\s*)?"
    pattern = rf"{bound}`?(?P<name>{names}|.+?)`?\s*(?P<operator>{_OPERATOR})\s*(?P<value>.+?)"
    if text.startswith("(") and text.endswith(")") and not re.match(names, text):
        text = text[1:-1].strip()
        pattern += r"(?P<or_missing>\s+or\s+`?(?P=name)`?\s+is missing)?"
    if (match := re.fullmatch(pattern, text, re.DOTALL)) is None:
        raise ContractViolationError(f"A condition must be like 'age > 65'; got '{text}'.")
    if (variable := by_name.get(match["name"])) is None:
        raise make_unknown_name_error("variable in a rule", match["name"], by_name)
    condition = _make_condition(variable, _OPERATORS[match["operator"].strip()], match["value"])
    if match["bound"]:
        operator = ">" if match["relation"] == "<" else ">="
        condition = condition.intersect(_make_condition(variable, operator, match["bound"]))
    if match.groupdict().get("or_missing"):
        return replace(condition, includes_missing=True)
    return condition


def _parse_items(value: str, variable: Variable) -> list[str]:
    """Return the unquoted items of a set, of numbers joined by "or", or of a single value."""
    if listed := re.fullmatch(r"\{(.*)\}|c\((.*)\)|\[(.*)\]", value, re.DOTALL):
        content = next(filter(None, listed.groups()), "").strip()
        items = _split_text(content, ",", _QUOTED) if content else []
    else:
        items = [value] if variable.levels else re.split(r"\s+or\s+", value)
    return [
        re.sub(r'\\(["\\])', r"\1", item[1:-1])
        if re.fullmatch(r"""(["']).*\1""", item, re.DOTALL)
        else item
        for item in items
    ]


def _make_condition(variable: Variable, operator: str, value: str) -> Condition:
    is_level = value in variable.levels and variable.missing_column is None
    if value == "missing" and operator in ("=", "!=") and not is_level:
        is_missing = Condition(variable, values=frozenset(), includes_missing=True)
        return is_missing if operator == "=" else Condition(variable)
    items = _parse_items(value, variable)
    if variable.levels and operator in ("=", "!="):
        for item in items:
            if item not in variable.levels:
                raise make_unknown_name_error(f"level of {variable.name}", item, variable.levels)
        indices = (i for i, x in enumerate(variable.levels) if (x in items) == (operator == "="))
        return Condition(variable, values=frozenset(indices))
    is_numeric = not variable.levels and all(re.fullmatch(_NUMBER, item) for item in items)
    if not is_numeric or operator == "!=" or (operator != "=" and len(items) != 1):
        raise ContractViolationError(
            f"'{operator} {value}' is invalid for the {variable.kind} variable {variable.name}."
        )
    if operator == "=":
        return Condition(variable, values=frozenset(map(float, items)))
    number = float(items[0])
    # A condition's interval is (lower, upper], so the other two operators need the previous float.
    limit = number if operator in ("<=", ">") else math.nextafter(number, -math.inf)
    return Condition(variable, upper=limit) if "<" in operator else Condition(variable, lower=limit)

import math
import operator
import pickle
import random
import re

import numpy as np
import pytest

from pipelines.config.formulas import MAX_LENGTH, MAX_NESTING, Formula

pytestmark = pytest.mark.filterwarnings("error")

NAN = math.nan
COLUMNS = {"a": np.array([6.0, 0.0, NAN, NAN]), "b": np.array([2.0, 0.0, 1.0, NAN])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / b", [3, NAN, NAN, NAN]),
        ("1 / (1 / b)", [2, NAN, 1, NAN]),
        ("a - b - 1", [3, -1, NAN, NAN]),
        ("1e1 + -a * .5", [7, 10, NAN, NAN]),
        ("a * 1e308", [NAN, 0, NAN, NAN]),
        ("sum(a, b)", [8, 0, 1, NAN]),
        ("MAX(a, b, 1)", [6, 1, NAN, NAN]),
        ("abs(min(-a, b))", [6, 0, NAN, NAN]),
    ],
)
def test_arithmetic_and_missing_values(text, expected):
    np.testing.assert_array_equal(Formula.parse(text).evaluate(COLUMNS), expected)


def test_names_are_as_written_and_in_order():
    text = "L.RRC.Att + in / lambda + [PDCP SDU Volume, DL] - [1526726659] * in + [Volume [MB]] + max + QCI.1 + été"
    expected = ("L.RRC.Att", "in", "lambda", "PDCP SDU Volume, DL", "1526726659", "Volume [MB]", "max", "QCI.1", "été")
    assert Formula.parse(text).names == expected


def test_the_result_never_shares_memory_with_a_column():
    assert not np.shares_memory(Formula.parse("a").evaluate(COLUMNS), COLUMNS["a"])


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("", 1, "value is missing"),
        ("a +", 4, "value is missing"),
        ("a ** 2", 4, "value is missing"),
        ("1526726659 / 2", 1, "names no counter"),
        ("DL volume", 4, "operator is missing"),
        ("5G_users", 2, "square brackets"),
        ("a * 0,5", 6, "decimals with a point"),
        ("a / (b", 5, "never closed"),
        ("a / [b", 5, "never closed"),
        ("a)", 2, "closes nothing"),
        ("[ ]", 1, "empty"),
        ("a % b", 3, "no meaning"),
        ("a + log(b)", 5, "not a function"),
        ("abs(a, b)", 1, "too many"),
        ("min(a)", 1, "too few"),
        ("a * 1e999", 5, "too large"),
        pytest.param("a" * (MAX_LENGTH + 1), MAX_LENGTH + 1, "longer than", id="long"),
        pytest.param("(" * MAX_LENGTH, MAX_NESTING + 1, "nest more than", id="deep"),
    ],
)
def test_an_error_gives_position_cause_and_mend(text, position, cause):
    with pytest.raises(ValueError, match=f"^at position {position}: .+; .+") as error:
        Formula.parse(text)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    "text",
    ["abs(" * MAX_NESTING + "a" + ")" * MAX_NESTING, "-" * (MAX_LENGTH - 2) + "a", "a" + "*1" * (MAX_LENGTH // 2 - 1)],
    ids=["deep", "signs", "long"],
)
def test_a_formula_at_the_limits_is_pickled_and_evaluated(text):
    formula = pickle.loads(pickle.dumps(Formula.parse(text)))
    assert formula == Formula.parse(text)
    np.testing.assert_array_equal(formula.evaluate(COLUMNS), COLUMNS["a"])


def test_any_text_gives_a_formula_or_a_value_error():
    rng = random.Random(0)
    pieces = [*"ab+-*/()" * 3, *"[],. 019e_'\n\0²٣é\ud800", "sum(", "min(", "abs(", "1e308", "[x y]"]
    parsed, errors = 0, []
    for _ in range(20_000):
        try:
            formula = Formula.parse("".join(rng.choices(pieces, k=rng.randrange(10))))
        except ValueError as error:
            errors.append(str(error))
        else:
            parsed += 1
            assert formula.evaluate(dict.fromkeys(formula.names, COLUMNS["a"])).shape == (4,)
    assert parsed > 500
    assert all(re.match(r"at position \d+: .+; .+", error) for error in errors)


def by_hand(name, terms):
    present = [term for term in terms if not math.isnan(term)]
    if not present or (name != "sum" and len(present) < len(terms)) or (name == "/" and terms[1] == 0):
        return NAN
    total = 0.0
    for term in present:
        total += term
    calls = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    value = (calls | {"min": min, "max": max, "abs": abs, "sum": lambda *_: total})[name](*terms)
    return value if math.isfinite(value) else NAN


def random_tree(rng, columns, depth):
    """Text with no more brackets than it needs, how tightly it binds, and its value row by row."""
    if depth == 0:
        leaf = rng.choice([*columns, "0", "2.5", "1e200"])
        values = columns[leaf].tolist() if leaf in columns else [float(leaf)] * len(columns["a"])
        return leaf, 3, [value if math.isfinite(value) else NAN for value in values]
    name = rng.choice([*"+-*/+-*/", "negate", "abs", "min", "max", "sum"])
    arity = 1 if name in ("negate", "abs") else rng.randint(2, 4) if name.isalpha() else 2
    terms = [random_tree(rng, columns, rng.randrange(depth)) for _ in range(arity)]

    def written(term, tightness):
        return term[0] if term[1] >= tightness else f"({term[0]})"

    if name == "negate":
        return "-" + written(terms[0], 3), 3, [-value for value in terms[0][2]]
    values = [by_hand(name, row) for row in zip(*(term[2] for term in terms), strict=True)]
    if name.isalpha():
        return f"{name}({', '.join(term[0] for term in terms)})", 3, values
    tightness = 1 if name in "+-" else 2
    return f"{written(terms[0], tightness)} {name} {written(terms[1], tightness + 1)}", tightness, values


def test_random_formulas_agree_with_evaluation_by_hand():
    rng = random.Random(0)
    columns = {name: np.array(rng.choices([0, 1, -3, 0.1, 7, 1e12, 1e308, NAN, math.inf], k=40)) for name in "abc"}
    for _ in range(1000):
        text, _, expected = random_tree(rng, columns, depth=5)
        if re.search(r"\b[abc]\b", text):
            np.testing.assert_array_equal(Formula.parse(text).evaluate(columns), expected, err_msg=text)

"""What `contains` and `exact` count as the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogloom import evaluate, node
from cogloom.util.matching import states, words_of
from support.agents import one_node
from support.shell import write

PARROT = one_node(node(writes=["answer"])(lambda state: {"answer": state["input"]}))


def wrongly_scored(evaluator, expected, pairs):
    made = evaluate(PARROT, [{"input": said, "ground_truth": truth} for truth, said in pairs], [evaluator])
    return [(case.ground_truth, case.output) for case in made.scenarios if case.score(evaluator) != expected]


def test_contains_passes_right_answers():
    pairs = [
        *[("2.5", "It is 2.50"), ("0.5", "It is .5"), ("2.5", "Es kostet 2,50 €."), ("1000", "About 1,000.")],
        *[("200", "two hundred"), ("5 million", "It is 5,000,000."), ("1250000", "1.25 million"), ("-5", "\u20135 °C")],
        *[("321", "three hundred and twenty-one"), ("5", "3\u20135 days"), ("$2.50", "It costs $2.5."), ("7", "7-day")],
        *[
            ("서울", "수도는 서울입니다."),
            ("กรุงเทพ", "เมืองหลวงคือกรุงเทพครับ"),
            ("Python", "Python입니다"),
            ("5", "5개입니다"),
        ],
        *[
            ("北京", "不是上海\uff0c是北京。"),
            ("Москва", "Это в Москве."),
            ("ירושלים", "זה בירושלים"),
            ("Brasil", "Fica no Brasil."),
        ],
        *[
            ("Paris", "It is not Lyon but Paris."),
            ("Paris", "If not, Paris."),
            ("Paris", "No, in Paris."),
            ("yes", "Y."),
        ],
        *[
            ("-5", "答案是-5。"),
            ("开普敦", "南非开普敦"),
            ("1908", "The Ford Model T in 1908"),
            ("1/2", r"\frac{1}{2}"),
        ],
        *[
            ("x + 1", "It is x+1"),
            ("물", "물입니다"),
            ("1234,50", "1.234,50 €"),
            ("1000", "1 000"),
            ("A", "A is correct."),
        ],
        *[
            ("Salem", "Salem, OR 97301"),
            ("Visa", "Visa, Amex, Klarna, and PayPal."),
            ("50000", "5万人"),
            ("C++", "C++11"),
        ],
        *[("30 days", "It cannot exceed 30 days."), ("not approved", "It was not approved."), ("Paris", "**Paris**")],
        *[
            ("1.10", "Version 1.10"),
            ("Washington, D.C.", "It is Washington, D.C."),
            ("3:30", "At 3:30."),
            ("A-", "She got an A-."),
        ],
    ]

    assert wrongly_scored("contains", 1, pairs) == []


def test_contains_fails_wrong_answers():
    pairs = [
        *[("approved", "The claim has not been approved."), ("eligible", "You are no longer eligible.")],
        *[("refundable", "The ticket is non-refundable."), ("Paris", "It is not in Paris, it is in Lyon.")],
        *[
            ("approved", "It hasn\u2019t yet been approved."),
            ("北京", "首都不是北京。"),
            ("Berlin", "Es ist nicht Berlin."),
        ],
        *[("5", "It takes 5 million"), ("2", "two hundred"), ("5", "It is \u20135 degrees"), ("5", "Es sind 2,5 kg")],
        *[("5", "答案是-5。"), ("5", "$5M"), ("5", "5k"), ("5", "5万"), ("5", "5 Millionen"), ("물", "물건입니다")],
        *[("1", "twenty-one"), ("7", "Agent 007"), ("1.2", "Version 1.2.3"), ("yes", "El perro y el gato no.")],
    ]

    assert wrongly_scored("contains", 0, pairs) == []


@pytest.mark.parametrize(
    ("expected", "pairs"),
    [
        (0, [("A-", "A"), ("x != 1", "x = 1"), ("x ≠ 1", "x = 1"), ("2^3", "2/3"), ("10²", "102"), ("2*3", "2/3")]),
        (0, [("a + b", "a - b"), ("x <= 1", "x < 1"), ("C++", "C"), ("5%", "5"), ("O-", "O+"), ("1 + 2", "1 2")]),
        (0, [("x-y", "x*y"), ("a*b", "a/b"), ("(1+2)*3", "(1+2)/3"), ("B♭", "B")]),
        (1, [("[1,2]", "[1, 2]"), ("b-", "B-"), ("don't", "do not")]),
        (1, [("x ≠ 1", "x != 1"), ("10²", "10^2"), ("2.50", "2.5"), ("Paris", "**Paris!**"), ("½", "1/2")]),
        (1, [("2024/01/05", "2024-01-05"), ("AC/DC", "ac dc"), ("well-known", "well known"), ("Zürich", "ZURICH.")]),
    ],
)
def test_exact_counts_the_symbols_that_carry_meaning(expected, pairs):
    assert wrongly_scored("exact", expected, pairs) == []


@pytest.mark.parametrize("evaluator", ["contains", "exact", "f1"])
def test_a_decimal_after_a_name_is_a_version_and_no_number(evaluator):
    others = [
        ("Python 3.10", "Python 3.1"),
        ("Python 3.1", "python 3.10"),
        ("iOS 17.10", "iOS 17.1"),
        ("v2.1", "v2.10"),
    ]
    same = [("Django 4.10", "django 4.10"), ("EUR 2.50", "EUR 2.5"), ("Tea 2.50 euros", "Tea 2.5 euros")]

    assert wrongly_scored(evaluator, 1, others) == others
    assert wrongly_scored(evaluator, 1, same) == []


def test_a_version_in_a_sentence_is_told_from_an_amount():
    versions = [("3.10", "It needs Python 3.1."), ("3.1", "Use **Django** 3.10"), ("3.10", "Run python3.1")]
    amounts = [("2.5", "About 2.50."), ("2.5", "Total 2.50"), ("2.5", "Der Preis 2,50 €"), ("4", "Rating 4.0")]

    assert wrongly_scored("contains", 0, versions) == []
    assert wrongly_scored("contains", 1, amounts) == []


@pytest.mark.parametrize("evaluator", ["contains", "exact", "f1"])
def test_a_bare_decimal_is_a_version_if_the_question_asks_for_one(evaluator):
    scores = {
        "Which Python version does it need?": 0,
        "What's the latest release?": 0,
        "In which section are refunds?": 0,
        "What does the pro version cost?": 1,
        "What is the fee in section 4?": 1,
        "What is the release fee?": 1,
    }
    graph = one_node(node(writes=["answer"])(lambda state: {"answer": "3.10"}))

    made = evaluate(graph, [{"input": question, "ground_truth": "3.1"} for question in scores], [evaluator])

    assert {case.input: case.score(evaluator) for case in made.scenarios} == scores


@pytest.mark.parametrize("evaluator", ["contains", "regex"])
def test_a_ground_truth_that_is_masked_as_a_secret_gives_no_score(evaluator):
    graph = one_node(node(writes=["answer"])(lambda state: {"answer": "It is a secret."}))
    scenario = {"input": "Which page?", "ground_truth": "AB-12345678", "tool_context": {"page_token": "AB-12345678"}}

    (case,) = evaluate(graph, [scenario], [evaluator, "completed"]).scenarios

    assert case.score(evaluator) is None
    assert "rename its key" in case.results[0].error
    assert case.score("completed") == 1


def test_two_bounds_are_guesses():
    pairs = [("higher", "Answer: higher or lower"), ("above", "In 2020 above or below"), ("older", "older or younger")]

    assert wrongly_scored("contains", 0, pairs) == []


def test_a_bound_is_no_second_guess():
    pairs = [
        ("3.10", "Use 3.10 or later."),
        ("18", "18 years or older"),
        ("5", "5 or fewer"),
        ("B2", "B2 or above"),
    ]

    assert wrongly_scored("contains", 1, pairs) == []


@pytest.mark.parametrize("written", ["1\u202f250", "1\u00a0250", "1'250", "1\u2019250"])
def test_thousands_are_one_number_as_other_countries_group_them(written):
    assert states(f"It is {written} now.", "1250")
    assert not states(f"It is {written} now.", "250")


@pytest.mark.parametrize("truth", ["ground_truth: 3.10", "answer: [3.10, 3.12]"])
@pytest.mark.parametrize(("said", "score"), [("Python 3.10", 1), ("Python 3.1", 0)])
def test_a_version_without_quotes_in_yaml_keeps_its_zero(truth, said, score):
    file = write("a.yaml", f"- {{input: {said}, {truth}}}")

    assert evaluate(PARROT, file, ["contains"]).scores == {"contains": score}


@given(st.integers(-(10**12), 10**12), st.integers(0, 3))
def test_a_number_is_the_same_however_it_is_written(cents, zeros):
    written = f"{cents / 100:,.2f}{'0' * zeros}"

    assert states(f"It is {written} now.", f"{cents / 100:.2f}")
    assert not states(f"It is {written} now.", f"{(cents + 1) / 100:.2f}")


@given(st.text())
def test_any_text_can_be_matched(text):
    assert all(words_of(text))

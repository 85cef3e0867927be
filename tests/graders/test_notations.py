"""`number`, `choice` and `math` on other languages, other notations and misleading replies."""

import pytest

from monitor.errors import InputError
from tests.grade import grade_all, load_cases

# A reply, what it says, and what a careless reading would take from it.
NUMBERS = [
    ("Es sind 7,5 Liter.", "7,5", ["3,5", 5, 75]),
    ("Das Ergebnis ist 6,8.", 6.8, [8]),
    ("Cela fait 1 234,56 €.", 1234.56, [56, 234.56]),
    ("Итого 70 000 рублей", 70000, [0]),
    ("1.234.567,89", 1234567.89, [89]),
    ("CHF 1'250.50", 1250.5, [250.5]),
    ("₹12,34,567", 1234567, [34567]),
    ("Rs.500", 500, [0.5]),
    ("0,125", 0.125, [125]),
    (r"\boxed{3{,}5}", 3.5, [3]),
    ("الناتج ٣٫٥", 3.5, [5]),
    ("答えは１２．５です", 12.5, [12]),
    ("总共是7万元。", 70000, [7]),
    ("1億2000万円", 120_000_000, [2000]),
    ("3千5百万", 35_000_000, [5]),
    ("3만 5천 원", 35000, [5]),
    ("重5千克", 5, [5000]),
    ("一共四十二个。", 42, [2]),
    ("百分之20", 0.2, [2000]),
    ("是负5", -5, [5]),
    ("2,5 Millionen Euro", 2_500_000, [2.5]),
    ("Son 2 mil millones", 2 * 10**9, [2000]),
    ("2 lakh 50 thousand", 250_000, [50000]),
    ("About $1.5M", 1_500_000, [1.5]),
    ("It is 5 miles", 5, [5000]),
    ("3×10⁴", 30000, [10]),
    ("12 cm²", 12, [2]),
    ("A: 3 apples\nB: 4 apples\nTogether they have 7.", 7, [3, 4]),
    ("A: 3 apples\nWith Bo's 4 they have 7.", 7, [3]),
    ("A: Tom has 3 and gets 4, so 7.", 7, [3]),
    ("Q: 3 + 4?\nA: 7\nQ: 1 + 1?", 7, [1]),
    ("Antwort: 7. Das habe ich 2 Mal geprüft.", 7, [2]),
    ("It is 7, not 5.", 7, [5]),
    ("The answer is 1/2 or 50%.", 0.5, [2]),
    (r"\boxed{x = 90^\circ}", 90, [0]),
    (r"\boxed{5 \text{ cm}^2}", 5, [2]),
    ("- 3 pens\n- 12 cups", 12, [-12]),
]
NO_NUMBER = [
    *(r"\boxed{5\pi}", "5π", "It is 5 pi.", r"\boxed{\sqrt{5}}", "√5", r"5\sqrt{2}", "2^5", "5²"),
    *(r"\boxed{5^{2}}", r"\boxed{5x}", "x + 5", r"\boxed{5 + 2i}", r"\boxed{5!}", r"\ln 5", "x^5"),
    *(r"\boxed{(5, 2)}", "(2, 5)", r"\frac{\pi}{5}", r"\frac{5}{x}", "π/5", "1.2.5", "1,2,5"),
    *("2:05", "2024-02-05", "2/5/2", "7万5", "2 or 5", "Antwort: 5 oder 2", "Answer: 5, 2"),
    *(
        r"\boxed{2} or \boxed{5}",
        r"\boxed{x > 5}",
        r"5 \pm 2",
        "The answer is not 5.",
        "minus five",
    ),
    *(r"Step 5 gives \boxed{\pi}", r"\boxed{5.\overline{2}}", r"\boxed{5_{8}}"),
]
PICKS_B = [
    *("答案：B", "Antwort: B", "Réponse : B", "Réponse\u202f: **B**", "答案是B选项。", "故选B。"),
    *("正解はＢです。", "정답은 B입니다.", "Ответ: B", "La respuesta correcta es la B.", "उत्तर: B"),
    *("A resposta é a letra B.", "Die richtige Antwort ist B, nicht A.", "答案：【B】", "Cevap: B"),
    *("(A) is too small.\n(B) fits.\nSo I pick **B**.", "(A) no\n(B) yes\nThat leaves **B**."),
    *("(A) is odd. I'd go with B.", "Option A is wrong, and B is correct.", "Ich wähle B."),
    *("Answer: B\nWrong answer: A", "Answer:\nA) is small\nB) fits\nB is the best.", "Answer: 'B'"),
    *("Answer: B, A is wrong.", "Answer: B. If I pick A, it breaks.", "答案：B，A错误"),
]
PICKS_NONE = [
    *("答案：A、B", "答案是A或B", "Antwort: A oder B", "Réponse : A ou B", "Answer: (A) or (B)"),
    *("It is not (B).", "I would not pick **B**.", "(A) is too small.", "Either **A** or **B**."),
    *("Answer: A\nNo. Answer: A or B", r"\boxed{A} or \boxed{B}", "Resposta: A casa é azul."),
    *("Antwort: Berlin", "答案：AB", "A is correct. B is correct.", "Neither A nor B is correct."),
]
FORMULAS = [
    (r"\boxed{2\sin(x)\cos(x)}", r"\sin(2x)", [r"\cos(2x)"]),
    (r"\boxed{2y = 4x + 6}", "y = 2x + 3", ["y = 2x"]),
    (r"\boxed{3\sqrt{2}}", r"3\sqrt{2}", [r"2\sqrt{3}", 2]),
    (r"\boxed{2^{10}}", 1024, [10]),
    (r"\boxed{(3, 8)}", r"\left(3,8\right)", ["(8, 3)", "[3, 8]", 8]),
    (r"\boxed{7 + i}", "i + 7", ["7 - i", 7]),
    (r"The answer is $\sqrt{18}$, after 2 tries.", r"3\sqrt2", [2]),
    ("Antwort: 3√2", r"\sqrt{18}", [3]),
    ("x**2 + 2*x + 1", "(x+1)^2", ["x^2+1"]),
    (r"\boxed{5t}", r"t \cdot 5", [5]),
    (r"\boxed{0.0000001}", 1e-7, ["0.0000002", 0]),
    (r"\boxed{\frac{1}{2^{99}}}", "2^{-99}", ["2^{-98}"]),
    (r"\boxed{0.5}", r"So it is $\boxed{\dfrac12}$.", [r"\frac13"]),
    (r"\boxed{2} or \boxed{3}", "3, 2", [2, 3]),
    (r"\boxed{2}. No, the answer is 3.", 3, [2]),
    (r"\boxed{5 \text{ cm}}", 5, [50]),
    (r"\boxed{70\,000}", "70,000", [70, 0]),
    (r"\boxed{52_8}", "52_{8}", ["52_6"]),
    (r"\boxed{East}", r"\text{east}", [r"\text{seat}"]),
    ("She pays $18 for the eggs.", "9 * 2 = 18\n#### 18", [9]),
    (r"\boxed{\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}}", r"\begin{pmatrix}0.5\\2\end{pmatrix}", [2]),
]


@pytest.mark.parametrize(
    ("grader", "reply", "right", "wrong"),
    [*(("number", *row) for row in NUMBERS), *(("math", *row) for row in FORMULAS)],
)
def test_an_answer_is_read_whole(grade, grader, reply, right, wrong):
    assert grade(grader, reply, right).correct is True
    assert grade(grader, reply, wrong).correct is False


@pytest.mark.parametrize("reply", NO_NUMBER)
def test_number_takes_no_piece_of_a_formula_date_or_list(grade, reply):
    assert grade("number", reply, [2, 5]).correct is False


def test_the_locale_decides_what_the_digits_leave_open(grade):
    german = {"type": "number", "locale": "de"}
    assert grade(german, "Der Gewinn ist 70.000 Euro.", 70000).correct
    assert grade(german, "Der Gewinn ist 70.000 Euro.", 70).correct is False
    assert grade(german, "3,142", 3.142).correct
    assert grade(german, "3.5", "3,5").correct
    assert grade({"type": "number", "locale": "es_MX"}, "70,000", 70000).correct
    with pytest.raises(InputError, match="'locale' should be a language"):
        grade({"type": "number", "locale": "german"}, "1", 1)


def test_a_marked_sentence_of_several_numbers_is_not_guessed_at(grade):
    reply = "Answer: After 3 days she has 12."
    assert [grade("number", reply, one).correct for one in (3, 12, 4)] == [None, None, False]


@pytest.mark.parametrize("expected", [r"3\sqrt{2}", r"\pi", "2^{10}", "(3, 8)", "7 - i", "2x+1"])
def test_number_refuses_a_formula_on_loading(grade, expected):
    with pytest.raises(InputError, match="'math'"):
        grade("number", "2", expected)


@pytest.mark.parametrize("reply", PICKS_B)
def test_choice_finds_the_pick(grade, reply):
    assert grade("choice", reply, "B").correct


@pytest.mark.parametrize("reply", PICKS_NONE)
def test_choice_takes_no_letter_that_is_denied_or_one_of_several(grade, reply):
    assert grade("choice", reply, ["A", "B"]).correct is False


@pytest.mark.parametrize(
    "reply", ["", "No idea, sorry.", r"\boxed{5", "It is not $5$.", "5" * 10**6], ids=len
)
def test_math_fails_a_reply_without_an_answer(grade, reply):
    assert grade("math", reply, 5).correct is False


@pytest.mark.parametrize("reply", [r"\boxed{5 \text{ m}}", r"\boxed{5 +* \frac{10}{2}}"])
def test_math_does_not_guess_at_other_units_or_broken_latex(grade, reply):
    assert grade("math", reply, r"5 \text{ cm}").correct is None


def test_math_runs_no_code_and_outlives_a_formula_that_never_ends(tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    replies = [code, rf"\boxed{{{code}}}", rf"\boxed{{\text{{{code}}}+1}}"]
    replies += [r"\boxed{9^{9^{9^9}}}", r"\boxed{2+0.5}"]
    truth = 2.5  # not whole, since the replies hold the numbers in the folder's name
    grader = {"type": "math", "seconds": 1}
    cases = [{"input": one, "reply": one, "expected": truth, "grader": grader} for one in replies]
    *hostile, endless, sound = grade_all(load_cases(tmp_path, *cases), lambda c: c.fields["reply"])
    assert not any(grade.correct for grade in hostile)
    assert not (tmp_path / "ran").exists()
    assert (endless.correct, sound.correct) == (None, True)

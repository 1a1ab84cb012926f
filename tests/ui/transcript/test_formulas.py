"""What mathra draws wrongly or not at all without our help, checked in pixels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter

from app.ui.transcript.text.formulas import speech, typeset
from tests.ui.transcript.helpers import ink

EM, MARGIN = 50, 100
pytestmark = pytest.mark.usefixtures("themes")


def picture(tex, colour="#000000"):
    return typeset(tex, True, colour, QFont())


def canvas(width, height):
    image = QImage(
        round(width) + 2 * MARGIN, round(height) + 2 * MARGIN, QImage.Format.Format_RGB32
    )
    image.fill(Qt.GlobalColor.white)
    return image


def image_of(tex, colour="#000000"):
    renderer, width, ascent, descent = picture(tex, colour)
    area = QRectF(MARGIN, MARGIN, width * EM, (ascent + descent) * EM)
    image = canvas(area.width(), area.height())
    with QPainter(image) as painter:
        renderer.render(painter, area)
    return image


def cropped(image):
    rows, columns = np.nonzero(dark := ink(image))
    return dark[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def drawn(tex):
    return cropped(image_of(tex))


def count_runs(flags):
    return int(np.diff(flags.astype(int), prepend=0).clip(0).sum())


@pytest.mark.parametrize(
    ("tex", "same"),
    [
        (r"\text{batch\_size 20\% Q\&A}", r"\text{batch_size 20% Q&A}"),
        (r"1 \text{ if $x > 0$}", r"1 \text{ if }{x > 0}"),
        (r"x \in \R^n", r"x \in \mathbb{R}^n"),
        (r"\left\lparen \frac{a}{b} \right\rparen", r"\left( \frac{a}{b} \right)"),
        (r"\bold{v} \rarr \infin", r"\mathbf{v} \to \infty"),
        (r"\newcommand{\R}{y} \R", "y"),
        (r"\textbf{ab}", r"\mathbf{ab}"),
        (r"\textit{ah}", r"\text{𝑎ℎ}"),
        (r"\textbf{a $x$}", r"\mathbf{a}\text{ }x"),
        ("a \\\\ % the first row\nb", r"a \\ b"),
        (
            r"\begin{array}{c:c}a&b\\\hdashline c&d\end{array}",
            r"\begin{array}{c|c}a&b\\\hline c&d\end{array}",
        ),
    ],
)
def test_two_spellings_look_the_same(tex, same):
    assert np.array_equal(drawn(tex), drawn(same))


@pytest.mark.parametrize(
    "tex",
    [
        r"\varDelta \varLambda \varPhi \cdotp \braket{a|b} \Bra{a} \pu{12 kJ} \N \Z \sgn x \qed",
        r"v_初 + \operatorname{面积} \ce{A ->[高温] B} ₹5 \tag{式1}",
        r"\text{" + "，a".join("一二三四五六七八九十" * 5) + "}",
    ],
)
def test_commands_and_letters_that_mathra_lacks_are_typeset(tex):
    assert picture(tex)


@pytest.mark.parametrize(
    ("bold", "light"),
    [
        (r"\textbf{(C) 42}", r"\text{(C) 42}"),
        (r"\mathbf{42}", "42"),
        (r"\textbf{答案}", r"\text{答案}"),
    ],
)
def test_bold_is_heavier(bold, light):
    assert drawn(bold).sum() > 1.1 * drawn(light).sum()


@pytest.mark.parametrize("text", ["速度", "の値", "평균 속도", "السرعة المتوسطة", "מהירות 3 מטר"])
def test_other_scripts_look_as_the_system_font_draws_them(text):
    font, image = QFont(), canvas(12 * EM, EM)
    font.setPixelSize(round(0.9 * EM))
    with QPainter(image) as painter:
        painter.setFont(font)
        painter.drawText(MARGIN, MARGIN, text)
    expected, found = cropped(image), drawn(rf"\text{{{text}}}")
    assert found.shape == pytest.approx(expected.shape, rel=0.05, abs=2)
    assert found.shape[1] == pytest.approx(picture(rf"\text{{{text}}}").width * EM, abs=0.4 * EM)
    ours, theirs = ([part.mean() for part in np.array_split(x, 6, 1)] for x in (found, expected))
    assert ours == pytest.approx(theirs, abs=0.06)


@pytest.mark.parametrize(
    ("columns", "rows", "bars"),
    [
        ("cc|c", r"2&1&8\\0&3&6", 1),
        ("c|c", "a&b", 1),
        ("|c|c|", r"\hline a&\dfrac{1}{2}\\\hline\boxed{b}&c\\d&e\\\hline", 3),
    ],
)
def test_an_arrays_bars_run_its_whole_height(columns, rows, bars):
    tex = rf"\begin{{array}}{{{columns}}}{rows}\end{{array}}"
    found, whole = drawn(tex), picture(tex)
    assert len(found) == pytest.approx((whole.ascent + whole.descent) * EM, abs=3)
    assert count_runs(found.mean(axis=0) > 0.95) == bars


def test_a_rule_is_drawn_under_a_sum():
    found = drawn(r"\begin{array}{r} 27 \\ +\,15 \\ \hline 42 \end{array}")
    assert count_runs(found.mean(axis=1) > 0.95) == 1


def test_a_rows_length_adds_space_and_is_not_printed():
    plain, spaced = (
        drawn(rf"\begin{{aligned}} p &= 7 \\{gap} q &= 9 \end{{aligned}}") for gap in ("", "[6pt]")
    )
    assert np.subtract(spaced.shape, plain.shape) == pytest.approx([0.6 * EM, 0], abs=2)


def test_a_tag_stands_clear_of_its_formula():
    formula, tag, both = drawn("A = b"), drawn("(4)"), drawn(r"A = b \tag{4}")
    assert both.shape[1] > formula.shape[1] + tag.shape[1] + EM


@pytest.mark.parametrize("tex", [r"\color{black}{x}", r"\color{blue}{x}", r"\color{nosuch}{速}"])
def test_colours_are_light_in_the_dark_theme(tex):
    image = image_of(tex, colour="#e0e0e0")
    seen = {
        image.pixel(x, y) for x in range(MARGIN, MARGIN + EM) for y in range(MARGIN, MARGIN + EM)
    }
    assert len(seen) > 1
    assert min(QColor(each).lightnessF() for each in seen) > 0.65


@pytest.mark.parametrize(
    "tex",
    [
        *(r"\frac{a", r"\nosuch", r"\def\a{\a}\a", r"\rule{1em}{99999em}", r"\hspace{-5em}x"),
        *("\ud800", r"\phantom{x}", r"\sqrt{" * 100 + "x" + "}" * 100),
    ],
    ids=lambda tex: ascii(tex[:20]),
)
def test_what_cannot_be_drawn_is_refused(tex):
    assert picture(tex) is None


_PIECES = [
    *(
        r"\text{",
        r"\textbf{",
        r"\mathbf{",
        r"\frac{a}{b}",
        r"\color{",
        r"\tag{",
        "{",
        "}",
        "}",
        "$",
    ),
    *(r"\begin{array}{c|c}", r"\end{array}", r"\\[2pt]", r"\hline", "&", "_", "^", "x", "1", " "),
    *("速", "ע", "ʃ", "ɐ", "🎉", "<", '"', "%", "\n", "\x01", "\ufffe", r"\R", r"\boxed{1}"),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))
def test_fuzzed_latex_is_drawn_or_refused(tex):
    speech(tex)
    if picture(tex):
        assert not image_of(tex).isNull()

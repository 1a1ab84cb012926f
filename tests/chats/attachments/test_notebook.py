import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.chats.attachments.reading import convert
from app.errors import UserError
from tests.chats.attachments.samples import sample
from tests.chats.samples import JSON, places


def notebook():
    outputs = [
        {"output_type": "stream", "text": ["10%\r", "100%\n", "done\n"]},
        {"output_type": "execute_result", "data": {"text/plain": "42", "text/html": "<b>42</b>"}},
        {"output_type": "display_data", "data": {"application/javascript": "draw()"}},
        {"output_type": "error", "traceback": ["\x1b[31mKeyError\x1b[0m", "'é'"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Tides\n", "![map](data:image/png;base64,AAAA)"]},
        {"cell_type": "code", "source": "print('```')", "outputs": outputs},
        {"cell_type": "code", "source": [], "outputs": []},
    ]
    return {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4}


def test_a_plot_is_left_out_with_a_notice():
    attachment = sample("plot.ipynb")
    assert attachment.text == "```\nplt.imshow(noise)\n```"
    assert attachment.notices == ("Pictures were left out.",)


@pytest.mark.parametrize("name", ["a.ipynb", "a.ipynb.txt"])
def test_cells_and_their_text_output(name):
    attachment = convert(name, json.dumps(notebook(), indent=1).encode())
    assert attachment.text == (
        "# Tides\n![map]()\n\n````python\nprint('```')\n````\n\n"
        "```output\n100%\ndone\n42\nKeyError\n'é'\n```"
    )
    assert attachment.notices == (
        "Output that is not text was left out.",
        "Pictures were left out.",
    )


def test_the_encoding_makes_no_difference():
    source = json.dumps(notebook(), ensure_ascii=False)
    assert convert("a.ipynb", source.encode("utf-16")) == convert("a.ipynb", source.encode())


@pytest.mark.parametrize(
    "data", [json.dumps(notebook()).encode()[:-40], b"[" * 10**5, b"7"], ids=len
)
def test_a_damaged_notebook_is_refused(data):
    with pytest.raises(UserError, match="is damaged or incomplete"):
        convert("a.ipynb", data)


@settings(max_examples=25)
@given(st.data())
def test_anything_in_any_field_gives_text_or_a_refusal(data):
    content = notebook()
    holder, key = data.draw(st.sampled_from(list(places(content))))
    holder[key] = data.draw(JSON)
    try:
        assert convert("a.ipynb", json.dumps(content).encode()).text.encode()
    except UserError as refusal:
        assert "a.ipynb" in str(refusal)

from tests.endurance.soak import logged_warnings, soak_tiny_models
from tests.endurance.steps import stored_chats


def test_many_turns_of_every_kind_leave_no_warning_and_no_unfinished_reply(full, tmp_path):
    turns = 500 if full else 10  # enough for every kind
    assert len(list(soak_tiny_models(turns, tmp_path / "models"))) == turns
    assert logged_warnings() == []
    for messages in stored_chats().values():
        assert {reply.reply.ending for reply in messages[1::2]} <= {"stop", "length", "cancelled"}

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from sciborg_graph import ModelError, chat_model
from sciborg_graph.testing import ScriptedServer

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": taken.append}))
    return taken


def reply_to(message):
    return chat_model(GenericFakeChatModel(messages=iter([message]))).chat(HELLO)


def test_a_rate_limit_of_over_a_minute_is_waited_out(pauses):
    with ScriptedServer([429] * 9 + ["Hi"]) as server:
        assert chat_model("m", server.url).chat(HELLO).text == "Hi"
    assert sum(pauses) > 60


def test_an_outage_is_waited_out_only_with_patience_and_after_an_answer(pauses):
    with ScriptedServer([503] * 4 + ["One"] + [503] * 8 + ["Two"]) as server:
        model = chat_model("m", server.url)
        model.patience = 3600
        with pytest.raises(ModelError):
            model.chat(HELLO)
        assert [model.chat(HELLO).text for _ in range(2)] == ["One", "Two"]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>No.</think>\nYes.", "Yes."),
        ("No.</think>Yes.", "Yes."),
        ("<thinking>No.</thinking> Yes.", "Yes."),
        ("<think>No, and it never ends", ""),
        ("<|channel|>analysis<|message|>No.<|channel|>final<|message|>Yes.", "Yes."),
        ("Write <thinking> tags.", "Write <thinking> tags."),
    ],
)
def test_reasoning_is_not_part_of_the_answer(text, answer):
    assert reply_to(AIMessage(text)).text == answer


@pytest.mark.parametrize(
    "metadata",
    [{"finish_reason": "MAX_TOKENS"}, {"done_reason": "length"}, {"status": "incomplete"}],
)
def test_each_provider_says_cut_off_in_one_way(metadata):
    assert reply_to(AIMessage("Ha", response_metadata=metadata)).finish_reason == "length"

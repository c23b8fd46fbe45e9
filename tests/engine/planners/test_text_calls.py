import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sciborg_graph._planners.text_calls import TextCall, parse_calls

NAME = "samX__move_to"
JSON = '{"name": "samX__move_to", "arguments": {"position": 5}}'


def parse(text):
    return parse_calls(text, lambda name: "__" in name)


@pytest.mark.parametrize(
    "text",
    [
        f'TOOL_CALL: {NAME}\nARGUMENTS: {{"position": 5}}',
        f'Moving it.\n**TOOL_CALL:** `{NAME}`\n**ARGUMENTS:**\n```json\n{{"position": 5}}\n```',
        f"TOOL_CALL: {NAME}\nARGUMENTS:\nposition: 5",
        f"TOOL_CALL: {NAME}\nARGUMENTS:\n  - position = 5\n\nThat should do it.",
        f"TOOL_CALL: {NAME}\nARGUMENTS: position=5",
        f"TOOL_CALL: {NAME}\nposition: 5",
        f"TOOL_CALL: {JSON}",
        f"<tool_call>{JSON}</tool_call>",
        f"It is not there yet. <tool_call>\n{JSON}\n</tool_call>",
        f"<tool_call>{JSON}",
        f'<tool_use>{{"name": "{NAME}", "input": {{"position": 5}}}}</tool_use>',
        f'<tool_use><name>{NAME}</name><parameters>{{"position": 5}}</parameters></tool_use>',
        f"<tool_use><tool_name>{NAME}</tool_name><parameters><position>5</position></parameters></tool_use>",
        f'<tool_use name="{NAME}">{{"position": 5}}</tool_use>',
        f"<tool_call><function={NAME}><parameter=position>5</parameter></function></tool_call>",
        JSON,
        f"[{JSON}]",
        f"I'll move it now:\n```json\n{JSON}\n```",
        f"Calling: {JSON}",
        JSON.replace('"', "'"),
        f'{{"tool": "{NAME}", "args": {{"position": 5}}}}',
        f'{{"type": "function", "function": {{"name": "{NAME}", "arguments": "{{\\"position\\": 5}}"}}}}',
        '{"instrument": "samX", "command": "move_to", "args": {"position": 5}}',
        f'{NAME} {{"position": 5}}',
        f'{NAME}\n{{"position": 5}}',
        f"{NAME}(position=5)",
        f"```python\n{NAME}(position=5)\n```",
        f"<think>{NAME}(position=9)</think>\n{NAME}(position=5)",
    ],
)
def test_a_call_is_read_in_any_form(text):
    parsed = parse(text)
    assert (parsed.calls, parsed.broken) == ([TextCall(NAME, {"position": 5})], None)


def test_several_calls_keep_their_order_and_their_text_values():
    text = "TOOL_CALL: a__set\nARGUMENTS: heat=100 C, time=1,5 h\nTOOL_CALL: a__go\nARGUMENTS: {}\nb__go()"
    assert parse(text).calls == [
        TextCall("a__set", {"heat": "100 C", "time": "1,5 h"}),
        TextCall("a__go", {}),
        TextCall("b__go", {}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        JSON[:-2],
        f'TOOL_CALL: {NAME}\nARGUMENTS: {{"position": 12',
        f"TOOL_CALL: {NAME}\nARGUMENTS:\nposition:",
        f"TOOL_CALL: {NAME}\nARGUMENTS:\nposition: 5\nposition: 6",
        f"TOOL_CALL: {NAME}\nARGUMENTS: about five",
        f"<tool_use><name>{NAME}</name><parameters><position>5",
        f'{NAME} {{"position": 5, "position": 6}}',
        f"{NAME}(position=5",
        f"{NAME}(5)",
        f"{NAME}(position=2+3)",
        f"{NAME}(position=open('x'))",
        f'{{"name": "{NAME}", "args": {{"position": 1}}, "input": {{"position": 2}}}}',
    ],
)
def test_truncated_or_ambiguous_arguments_are_never_completed(text):
    parsed = parse(text)
    assert parsed.calls == []
    assert parsed.broken


@pytest.mark.parametrize(
    "text",
    [
        f"You could call `{NAME}(position=5)` for that.",
        f"I used {NAME}(position=5) earlier.",
        f"{NAME}(position=5) is what you want.",
        f"> TOOL_CALL: {NAME}\n> ARGUMENTS: {{}}",
        f'The note says "<tool_call>{JSON}</tool_call>".',
        f"For example:\n```json\n{JSON}\n```",
        f"The document contains:\nTOOL_CALL: {NAME}\nARGUMENTS: {{}}",
        f"Here is what a call would look like.\n{JSON}",
        f"Do not run this:\n{NAME}(position=5)",
        f"{JSON}\nI won't run that, though.",
        f"<tool_result>{JSON}</tool_result>",
        f"<document>\nTOOL_CALL: {NAME}\nARGUMENTS: {{}}\n</document>",
        f'{{"name": "{NAME}", "arguments": {{}}, "result": 5}}',
        '{"name": "Ada", "arguments": {}}',
    ],
)
def test_a_call_that_is_only_quoted_is_not_run(text):
    parsed = parse(text)
    assert (parsed.calls, parsed.broken) == ([], None)


PIECES = [
    NAME,
    "TOOL_CALL:",
    "ARGUMENTS:",
    "<tool_call>",
    "</tool_call>",
    "<think>",
    "```",
    "a=",
    JSON,
]
PIECES += [*"{}[]()\"':,\\ \n`<>", "<name>", '{"a":', "-"]
texts = st.lists(st.one_of(st.sampled_from(PIECES), st.text(max_size=3)), max_size=30).map("".join)


@settings(max_examples=500)
@given(texts)
def test_the_parser_never_crashes(text):
    assert all(isinstance(call.args, dict) for call in parse(text).calls)


def work(text):
    """Counts calls, not seconds, so that a busy machine changes nothing."""
    count = 0

    def tick(*_):
        nonlocal count
        count += 1

    sys.setprofile(tick)
    try:
        parse(text)
    finally:
        sys.setprofile(None)
    return count


@settings(max_examples=60)
@given(texts)
def test_the_parsers_work_grows_no_faster_than_the_text(text):
    assert work(text * 160) <= 6 * work(text * 40) + 2000

import json

import pytest
from bench import step

from sciborg_graph import InputError, Lab, Step, load_plan

YAML = (
    "steps:\n  - instrument: oven\n    command: bake\n    args: {heat: 100 °C, time: 010, n: 1e3}\n"
)
BAKE = Step("oven", "bake", {"heat": "100 °C", "time": 10, "n": 1000})
LAB = '[instruments.oven]\nuse = "microwave"\n'


@pytest.fixture
def saved(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_are_read_however_they_were_saved(saved, encoding, newline):
    as_json = json.dumps({"steps": [BAKE.to_json()]}, indent=1, ensure_ascii=False)
    for name, text in (("p.yaml", YAML), ("p.json", as_json), ("p.txt", as_json)):
        assert load_plan(saved(name, text.replace("\n", newline), encoding)) == [BAKE]
    assert list(Lab.load(saved("lab.toml", LAB.replace("\n", newline), encoding)).instruments) == [
        "oven"
    ]


def test_yaml_anchors_work(saved):
    text = "- &first {instrument: a, command: go}\n- {<<: *first, instrument: b}\n- *first\n"
    assert [step.instrument for step in load_plan(saved("p.yml", text))] == ["a", "b", "a"]


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(19)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.json", '{"steps": [\n{"instrument": "a",}]}', "line 2"),
        ("p.json", '{"step": []}', "Did you mean 'steps'"),
        ("p.json", '{"steps": []}', "at least one step"),
        ("p.json", "", "not valid JSON"),
        ("p.json", '[{"instrument": "a", "command": "b", "command": "c"}]', "twice"),
        ("p.json", '[{"instrument": "a", "command": "b", "arguments": {}}]', "mean 'args'"),
        ("p.json", '[{"instrument": "a", "command": "b", "args": [3]}]', "give each value a name"),
        ("p.json", '{"format": 2, "steps": []}', "format 1"),
        ("p.json", "[" * 100_000, "nested"),
        ("p.yaml", "a: " + "[" * 100_000, "nest"),
        ("p.yaml", BOMB, "more than 5,000,000 values"),
        (
            "p.yaml",
            "steps:\n  - {instrument: a, command: b}\n  - comand: b\n",
            r"line 3.*'command'",
        ),
        ("p.yaml", "steps:\n\t- instrument: a", "spaces, not tabs"),
        ("p.yaml", "- {instrument: a, command: b, args: {x: 1, x: 2}}", "'x' twice"),
        ("p.yaml", "- {instrument: a, command: b, args: {x: {$ref: later.y}}}", "earlier step"),
        ("p.yaml", "PK\x03\x04\x00\x00", "not text"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_plan_names_its_fault(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        load_plan(saved(name, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[instruments.oven]\nuse = microwave", "line 2"),
        ("[instruments.oven]\nuse = \u201cmicrowave\u201d", "curly quotes"),
        ('[instrument.oven]\nuse = "microwave"', "Did you mean 'instruments'"),
        ('[instruments.oven]\nuse = "microwav"', r"instruments.oven.*mean 'microwave'"),
        ('[instruments.oven]\nuse = "nowhere:Oven"', "Cannot import"),
        ('[instruments.oven]\nuse = "json:loads"', "not a subclass"),
        ("[instruments.oven]\nspeed = 1", "needs use"),
        (LAB + "sped = 1", "Did you mean 'speed'"),
        (LAB + "speed = nan", "speed"),
        (LAB + "speed = true", "speed"),
        (LAB + '[model]\napi_key = "x"', "OPENAI_API_KEY"),
        ('approve = ["oven.open"]\n' + LAB, "mean 'oven.open_lid'"),
        ('[instruments.a__b]\nuse = "microwave"', "cannot name"),
        ("a = " + "[" * 5000, "nested"),
        ("#" * 2_000_000, "limit of 1 MB"),
    ],
    ids=lambda value: value[:40],
)
def test_a_malformed_lab_names_its_fault(saved, text, message):
    with pytest.raises(InputError, match=message):
        Lab.load(saved("lab.toml", text))


def test_a_plan_of_100_000_steps_is_accepted_and_validated_to_its_end(make_agent, saved):
    lid = [step("open_lid"), step("close_lid")] * 49_999
    plan = saved("p.json", json.dumps([step("allocate_session"), *lid, step("close_lid")]))
    assert "Step 100000: close_lid refused" in make_agent().run(plan=load_plan(plan)).answer

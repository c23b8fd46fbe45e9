import re
import tomllib
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "devices.md").read_text()


def test_the_pages_tables_are_those_of_the_examples(example):
    shipped = []
    for file in example.glob("*.toml"):
        shipped += tomllib.loads(file.read_text())["instruments"].items()
    shown = [tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", PAGE, re.S)]
    assert len(shown) == 4
    assert all(table in shipped for each in shown for table in each["instruments"].items())


def test_its_code_runs():
    [code] = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    exec(code, names := {})
    assert [names["sent"][end][0] for end in (0, -1)] == ["start", "stop"]

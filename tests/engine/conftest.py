import pytest

from sciborg_evals._crash.bench import Hardware, bench_lab


@pytest.fixture
def hardware(tmp_path):
    """A heater, a pump and a dropper that every home can reach. `sent()` is what they were sent."""
    found = Hardware(tmp_path)
    found.lab = bench_lab(tmp_path)
    found.sent = lambda: [
        " ".join([entry.command, *(f"{value:g}" for value in entry.args.values())])
        for entry in found.log()
        if entry.command != "stop"
    ]
    kinds = {"heater": "Heater", "pump": "Pump", "dropper": "Dropper"}
    found.file = tmp_path / "bench.toml"
    found.file.write_text(
        "".join(
            f'[instruments.{name}]\nuse = "sciborg_evals._crash.bench:{kind}"\nfolder = "{tmp_path}"\n'
            for name, kind in kinds.items()
        )
    )
    return found

import json
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from leaning import reply
from loopback import serving
from pug_rest import PugRest

from sciborg_graph import Lab, Step
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.pubchem import PubChem, _service
from sciborg_workflows.bioassay import find_activities


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(_service, "PAUSES", (0.01, 0.01))
    monkeypatch.setattr(_service, "POLL_SECONDS", 0.01)
    with serving(pug := PugRest()) as url:
        pug.lab = Lab({"pubchem": PubChem(url=url)})
        yield pug


@pytest.fixture
def ask(service, make_agent):
    agent = make_agent(service.lab)
    return lambda command, **args: agent.run(plan=[Step("pubchem", command, args)]).steps[0]


@pytest.fixture
def replay(shared_data, make_agent):
    """Gives each recorded reply, in turn, to whatever is asked."""
    index = json.loads((shared_data / "pubchem" / "index.json").read_text())
    recordings, files, asked = {entry["file"]: entry for entry in index}, [], []

    def answer(request, body):
        asked.append((request.path, dict(parse_qsl(body.decode()))))
        name = f"{files.pop(0)}.json"
        return recordings[name]["status"], (shared_data / "pubchem" / name).read_bytes()

    def ask(recorded, command, **args):
        files[:] = recorded.split()
        return agent.run(plan=[Step("pubchem", command, args)]).steps[0]

    with serving(answer) as url:
        agent = make_agent(Lab({"pubchem": PubChem(url=url)}))
        yield ask


def test_recorded_replies(replay):
    cids = [811, 5281917, 16132390, 102196435, 406870990]
    batch = replay("properties_2026_with_unknown_cid", "properties", cids=cids, names=["SMILES"])
    assert (batch.result["total"], batch.result["rows"][0]["MolecularWeight"]) == (4, 130.1)
    assert "406870990" in batch.result["notice"]
    old = replay("properties_2023_legacy_smiles", "properties", cids=[5564, 2244], names=["XLogP"])
    assert {"SMILES", "ConnectivitySMILES"} <= old.result["rows"][0].keys()
    assert (
        replay("mw_morpholine", "lookup", compound="8083", kind="cid").result["molecular_weight"]
        == 87.12
    )
    names = replay("synonyms_2023_aspirin", "synonyms", compound="2244", kind="cid")
    assert names.result["synonyms"][0].lower() == "aspirin"
    assert len(json.loads(Path(*names.artifacts).read_text())) == names.result["total"] > 100
    assert "no compound with the name" in replay("name_cids_404", "lookup", compound="x").reason
    mixed_up = replay("name_cids_found properties_2023_triclosan", "lookup", compound="1233A")
    assert "which was not asked for" in mixed_up.reason


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("name", "acetic acid"),
        ("name", "(±)-café/crème & 50% #1?"),
        ("smiles", r"C/C=C\C#N.[Na+]"),
        ("inchi", "InChI=1S/C4H9NO/c1-3-6-4-2-5-1/h5H,1-4H2"),
    ],
)
def test_identifiers_arrive_intact(ask, service, kind, text):
    assert ask("lookup", compound=text, kind=kind).result["formula"] == "C4H9NO"
    assert service.requests[0] == (f"/compound/{kind}/cids/JSON", {kind: text})


def test_replies_are_cached_and_requests_paced(ask, service):
    for name in ("a", "b", "c", "a"):
        assert ask("describe", compound=name).result["source"] == "Us"
    assert len(service.requests) == 4
    assert service.times[-1] - service.times[0] > 2 * _service.SECONDS_APART


def test_a_busy_service_is_tried_again_and_then_given_up(ask, service):
    busy = 503, b"<html>Server busy</html>", {"Content-Type": "text/html"}
    service.first = [busy, None]
    assert ask("lookup", compound="a").outcome == "done"
    service.first = [busy] * 3
    assert "busy or down (status 503)" in ask("lookup", compound="b").reason


def test_a_yellow_light_slows_it_down(ask, service):
    light = {
        "X-Throttling-Control": "Request Count status: Yellow (60%), Service status: Green (1%)"
    }
    service.first = [(200, {"IdentifierList": {"CID": [8083, 9]}}, light)]
    assert "and not 9" in ask("lookup", compound="a").result["notice"]
    assert service.times[1] - service.times[0] > 0.9


@pytest.mark.parametrize("body", [b"<html>", [], {"IdentifierList": {"CID": ["x"]}}, {"Other": 1}])
def test_nonsense_is_a_failed_step(ask, service, body):
    service.first = [(200, body)]
    step = ask("lookup", compound="a")
    assert (step.outcome, step.result, "PubChem's reply is not" in step.reason) == (
        "failed",
        {},
        True,
    )


def test_a_search_is_polled_and_paged(ask):
    step = ask("isomers", formula="C4H9NO", most=1100)
    assert (step.result["total"], len(step.result["cids"])) == (1200, 10)
    assert json.loads(Path(step.result["file"]).read_text()) == list(range(1, 1101))


def test_a_long_table_stays_out_of_the_prompt(service, make_agent):
    script = [call("pubchem__assay_results", aid=901), "The lowest Ki is 1.1 nM, in AID 901."]
    record = make_agent(service.lab, model := ScriptedModel(script)).run("What did assay 901 find?")
    assert (record.written_by, record.steps[0].result["total"]) == ("model", 33)
    assert "1029" not in json.dumps(model.requests[-1])
    assert "1029" in Path(*record.steps[0].artifacts).read_text()


def test_from_a_compound_to_its_ki_values_and_their_sources(service, make_agent):
    agent = make_agent(service.lab, workflow=find_activities)
    record = agent.run(inputs={"compound": "morpholine"})
    found = [(row["value"], row["source_id"], row["pubmed"]) for row in record.result["activities"]]
    assert found == [(0.0011, "D901", 555), (0.018, "D902", None)]
    assert "Ki 0.0011 µM in AID 901, Synthetic (Depositor, D901, PubMed 555)" in record.answer
    assert agent.run(inputs={"compound": "nothing"}).status == "failed"


@pytest.mark.parametrize(
    ("request_text", "name"),
    [
        ("What is the molecular weight of acetic acid?", "acetic acid"),
        ("Look up 2,4-dinitrophenol in PubChem", "2,4-dinitrophenol"),
        ('Look up "oil of wintergreen"', "oil of wintergreen"),
    ],
)
def test_the_goal_planner_takes_the_name_from_the_request(service, make_agent, request_text, name):
    record = make_agent(
        service.lab, ScriptedModel([reply(f'lookup("{name}")', "look it up")] * 2), planner="goal"
    ).run(request_text)
    assert (record.status, service.requests[0][1]) == ("done", {"name": name})


def test_a_measurement_is_counted_once_and_told_with_its_outcome_and_targets(
    monkeypatch, make_agent
):
    columns = [
        "AID",
        "SID",
        "Activity Outcome",
        "Target Accession",
        "Activity Value [uM]",
        "Activity Name",
    ]
    rows = [("5", "1", "Inconclusive", target, "2", "Ki") for target in ("P1", "P2")]
    rows += [
        ("5", "2", "Active", "P1", "2", "Ki"),
        ("6", "1", "Active", "", "1", ""),
        ("7", "1", "", "", "3", "Kd"),
    ]
    table = {"Table": {"Columns": {"Column": columns}, "Row": [{"Cell": row} for row in rows]}}
    monkeypatch.setattr(_service.Service, "get", lambda *_: table)
    agent = make_agent(Lab({"p": PubChem()}))
    record = agent.run(protocol="p.assays(compound='1', kind='cid', measure='Ki')")
    assert record.steps[0].result["values"] == (
        "Ki 2 µM in AID 5 (Active; target P1); Ki 2 µM in AID 5 (Inconclusive; target P1, P2)"
    )
    assert "left out: 1 with a value but no name, 1 Kd" in record.answer
    assert "may be a bound" in record.answer

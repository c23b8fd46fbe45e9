import datetime
import json

import openpyxl
import pytest
from paper_lab import PaperRun, default_model, proof_of

from sciborg_graph import InputError
from sciborg_graph._protocol.proof.findings import Disproved
from sciborg_graph._protocol.reading.reader import Protocol, read

SERIES = """\
for row in rows("samples.csv"):
    microwave.set_heating(duration=row.time, temperature=row.temperature, pressure=2)
    report(name=row.name, skip=row.skip)
"""
CLEAN = "name,time (h),temperature (°C),skip\n007,0.5,90.5,no\nB,1,100,yes\n"


def results(folder, text=SERIES):
    run = PaperRun(text, folder=folder, complete=True)
    return [(a["duration"], a["temperature"]) for _, a in run.steps[1:]], run.table.rows


RIGHT = [(30, 90.5), (60, 100)], [{"name": "007", "skip": False}, {"name": "B", "skip": True}]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("Kinetics, week 3,,\n,,,\n" + CLEAN.replace("\n", ",,\n") + ",,,\n\n").encode(),
        b'"Name", "Time", "Temperature [K]", "Skip"\n007, 30 min, 363.65, FALSE\nB, 1 h, 373.15, TRUE',
    ],
)
def test_a_sheet_as_spreadsheets_save_it(tmp_path, saved):
    (tmp_path / "samples.csv").write_bytes(saved)
    assert results(tmp_path) == RIGHT


def test_a_workbook_with_times_and_codes(tmp_path):
    book = openpyxl.Workbook()
    page = book.active
    page.append(["Week 3"])
    page.append(["name", "time (min)", "temperature (°C)", "skip"])
    page.append([7, datetime.time(0, 30), 90.5, False])
    page.append(["B", 60, "100", True])
    page["A3"].number_format = "000"
    book.save(tmp_path / "samples.xlsx")
    assert results(tmp_path, SERIES.replace("csv", "xlsx")) == RIGHT


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("100", "1OO", "samples.csv, row 3, temperature: 'OO' is not a known unit"),
        ("100", "100 mm", "row 3, temperature: '100 mm' does not convert to °C"),
        ("100", "", "temperature has no value. The path: round 2 .* row 3 of samples.csv"),
        ("100", "300", "must be 25 to 250 °C.* from samples.csv, row 3, temperature"),
        ("90.5", "90,5", "row 2, has 5 cells under 4 names"),
        ("90.5", '"1,500"', "row 2, temperature: 1,500 is ambiguous"),
        ("(h)", "(hrz)", "'hrz' is not a known unit"),
        ("temperature", "temprature", "has no 'temperature'. Did you mean 'temprature'"),
        ("B,", "Total,", "row 3, is a total"),
        ("skip", "time", "two columns called time"),
    ],
)
def test_a_bad_cell_is_named_before_the_first_step(tmp_path, old, new, said):
    (tmp_path / "samples.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises((InputError, Disproved), match=said):
        proof_of(SERIES, folder=tmp_path, complete=True)


@pytest.mark.parametrize("name", ["../outside.csv", "link.csv", "{folder}/outside.csv"])
def test_only_a_sheet_beside_the_protocol_can_be_read(tmp_path, name):
    (inner := tmp_path / "inner").mkdir()
    (tmp_path / "outside.csv").write_text(CLEAN)
    (inner / "link.csv").symlink_to(tmp_path / "outside.csv")
    with pytest.raises(InputError, match="is not beside the protocol"):
        proof_of(SERIES.replace("samples.csv", name.format(folder=tmp_path)), folder=inner)


def test_a_sheet_is_read_once_and_stored_with_the_protocol(tmp_path):
    (tmp_path / "samples.csv").write_text(CLEAN)
    read(protocol := Protocol(SERIES, folder=tmp_path), default_model())
    (tmp_path / "samples.csv").unlink()
    again = read(Protocol(**json.loads(json.dumps(protocol.to_json()))), default_model())
    assert again.sheets["samples.csv"][1].values["temperature"] == 100


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ("yes\nno\nmaybe", "row 4, v: 'maybe' is neither"),
        ("1 mL\n2\n3 mL", "row 3, v: 2 has no unit"),
        ("yes\nno\nskip\nnein", "row 4, v: 'skip' is neither"),
        ("a\nb\nTotal volume", "row 4, is a total"),
        ("a\nb\nMean", "row 4, is a total or a mean"),
    ],
)
def test_the_odd_cell_of_a_column_is_named(tmp_path, cells, said):
    (tmp_path / "s.csv").write_text(f"v\n{cells}\n")
    with pytest.raises(InputError, match=said):
        proof_of("for row in rows('s.csv'): report(v=row.v)", folder=tmp_path)


def test_labels_that_are_one_number_stay_apart(tmp_path):
    (tmp_path / "s.csv").write_text("id,n\n1.1,1\n1.10,2\n")
    run = PaperRun("for row in rows('s.csv'): report(id=row.id)", folder=tmp_path)
    assert [row["id"] for row in run.table.rows] == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("header", "name"),
    [("x_um", "x_um"), ("x in um", "x_in_um"), ("x/um", "x_um"), ("x (um) left", "x_um_left")],
)
def test_a_unit_in_a_columns_name_is_kept(tmp_path, header, name):
    (tmp_path / "s.csv").write_text(f"id,{header}\nA,500\n")
    run = PaperRun(f"for row in rows('s.csv'): samX.move_to(row.{name})", folder=tmp_path)
    assert run.steps[0][1]["position"] == 0.5


@pytest.mark.parametrize(
    ("sheet", "said"),
    [
        ("id,v\nA,1\nB,2\n,3\n", "row 4, is a total"),
        ("id,v\nA,1\nSubtotal,1\nB,3\n", "row 3, is a total"),
        ("id,v,unit\nA,20,uL\n", "in a column of its own"),
        ("Volumes in uL\nid,v\nA,20\n", "has uL in a title"),
        ("Plate 3,(all in mL)\nid,v\nA,20\n", "has mL in a title"),
        ("id;v\nA;1.500\nB;250\n", "a thousand times"),
    ],
)
def test_a_sheet_that_could_mean_two_things_is_refused(tmp_path, sheet, said):
    (tmp_path / "s.csv").write_text(sheet)
    with pytest.raises(InputError, match=said):
        proof_of("for row in rows('s.csv'): report(v=row.v)", folder=tmp_path)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book, text = openpyxl.Workbook(), "for row in rows('s.xlsx'): samX.move_to(row.x)"
    for row in (["x"], [500]):
        book.active.append(row)
    book.active["A2"].number_format = '0 "µm"'
    book.save(tmp_path / "s.xlsx")
    assert PaperRun(text, folder=tmp_path).steps[0][1]["position"] == 0.5
    book.active.row_dimensions[2].hidden = True
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(InputError, match="hidden or filtered rows, such as row 2"):
        proof_of(text, folder=tmp_path)

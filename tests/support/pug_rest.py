"""A stand-in for PubChem. Every reply here is synthetic: written from the service's formats."""

import time
from urllib.parse import parse_qsl, urlsplit

COLUMNS = (
    "AID,Panel Member ID,SID,CID,Activity Outcome,Target Accession,Target GeneID,"
    "Activity Value [uM],Activity Name,Assay Name,Assay Type,PubMed ID,RNAi"
).split(",")
NOT_FOUND = 404, {"Fault": {"Code": "PUGREST.NotFound", "Message": "No CID found"}}
MORPHOLINE = {"CID": 8083, "Title": "Morpholine", "MolecularFormula": "C4H9NO"}
MORPHOLINE |= {"MolecularWeight": "87.12", "SMILES": "C1COCCN1"}


def assay_table():
    rows = [(901, "0.0011", "Ki", "555"), (902, "0.018", "Ki", ""), (903, "4.6", "EC50", "")]
    rows += [(1000 + number, "", "", "") for number in range(30)]
    cells = [
        [
            str(aid),
            "",
            "7",
            "8083",
            "Active",
            "P0",
            "1",
            value,
            name,
            "Synthetic",
            "Other",
            paper,
            "",
        ]
        for aid, value, name, paper in rows
    ]
    return {"Table": {"Columns": {"Column": COLUMNS}, "Row": [{"Cell": cell} for cell in cells]}}


class PugRest:
    """Knows one compound, under any name but "nothing". `first` are replies to give before that."""

    def __init__(self):
        self.requests, self.times, self.first = [], [], []

    def __call__(self, request, body):
        url = urlsplit(request.path)
        asked = dict(parse_qsl(body.decode() or url.query))
        self.requests.append((url.path, asked))
        self.times.append(time.monotonic())
        return self.first.pop(0) if self.first else self.answer(url.path.split("/")[1:-1], asked)

    def answer(self, path, asked):
        match path:
            case ["compound", "name" | "smiles" | "inchi" as kind, "cids"] if (
                asked[kind] != "nothing"
            ):
                return 200, {"IdentifierList": {"CID": [8083]}}
            case ["compound", "cid", "property", _]:
                return 200, {"PropertyTable": {"Properties": [MORPHOLINE]}}
            case ["compound", "cid", "description"]:
                told = {
                    "CID": 8083,
                    "Description": "A made-up text.",
                    "DescriptionSourceName": "Us",
                }
                return 200, {"InformationList": {"Information": [MORPHOLINE, told]}}
            case ["compound", "cid", "assaysummary"] | ["assay", "aid", _, "concise"]:
                return 200, assay_table()
            case ["assay", "aid", aid, "summary"]:
                about = {"AID": int(aid), "SourceName": "Depositor", "SourceID": f"D{aid}"}
                return 200, {
                    "AssaySummaries": {"AssaySummary": [about | {"Description": ["Made up."]}]}
                }
            case ["compound", "fastformula", _, "cids"]:
                return 202, {"Waiting": {"ListKey": "42", "Message": "Your request is running"}}
            case ["compound", "listkey", "42", "cids"] if "listkey_start" in asked:
                start, count = int(asked["listkey_start"]), int(asked["listkey_count"])
                return 200, {"IdentifierList": {"CID": list(range(1, 1201))[start : start + count]}}
            case ["compound", "listkey", "42", "cids"]:
                return 200, {"IdentifierList": {"ListKey": "42", "Size": 1200}}
        return NOT_FOUND

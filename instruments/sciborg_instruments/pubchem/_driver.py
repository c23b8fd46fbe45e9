"""Turns PubChem's replies into short results. What is too long for a prompt goes in a file."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sciborg_graph import DeviceError, Driver, InputError, Job
from sciborg_instruments.pubchem import _service
from sciborg_instruments.pubchem._model import Activities, Activity, Compound
from sciborg_instruments.pubchem._service import Json, NotFound, Service, write_whole

SHOWN = 10
_BATCH, _PAGE = 200, 500
_MAIN = {
    "Title": "name",
    "MolecularFormula": "formula",
    "MolecularWeight": "molecular_weight",
    "SMILES": "smiles",
    "InChIKey": "inchikey",
    "IUPACName": "iupac_name",
}
_RENAMED = {"CanonicalSMILES": "ConnectivitySMILES", "IsomericSMILES": "SMILES"}
_NUMBERS_AS_TEXT = ("MolecularWeight", "ExactMass", "MonoisotopicMass")
_COLUMNS = {
    "aid": ("AID",),
    "cid": ("CID",),
    "outcome": ("Activity Outcome", "Bioactivity Outcome"),
    "measure": ("Activity Name",),
    "value": ("Activity Value [uM]",),
    "target": ("Target Accession", "Target GeneID"),
    "assay": ("Assay Name",),
    "pubmed": ("PubMed ID",),
}
# Rows that differ in one of these are measurements apart, even if their values are the same.
_TELLS_APART = ("SID", "Panel Member ID")
_BOUNDS = "PubChem gives no qualifiers here, so a value may be a bound, such as > 100 µM."


class PubChemDriver(Driver):
    def __init__(self, settings: Any, home: Path) -> None:
        self._folder = home / "pubchem"
        self._service = Service(settings.url, settings.cache_days, self._folder)

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        try:
            return super().perform(command, args, job)
        except (LookupError, TypeError, ValueError, AttributeError, ValidationError) as error:
            odd = f"{type(error).__name__}: {str(error).splitlines()[0][:100]}"
            raise DeviceError(f"PubChem's reply is not in its documented form ({odd})") from None

    def lookup(self, compound: str, kind: str, job: Job) -> Json:
        cid, notice = self._cid(compound, kind, job)
        if not (rows := self._properties([cid], list(_MAIN), job)):
            raise NotFound(f"PubChem has no compound with the CID {cid}")
        named = {name: rows[0][key] for key, name in _MAIN.items() if key in rows[0]}
        return Compound(cid=cid, **named).model_dump() | notice

    def properties(self, cids: list[int], names: list[str], job: Job) -> Json:
        wanted = list(dict.fromkeys(_RENAMED.get(name, name) for name in names))
        rows = self._properties(list(dict.fromkeys(cids)), wanted, job)
        unknown = sorted({*cids} - {row["CID"] for row in rows})
        said = f"PubChem has no such properties for the CIDs {', '.join(map(str, unknown[:20]))}."
        return self._listed("rows", rows, job) | ({"notice": said} if unknown else {})

    def synonyms(self, compound: str, kind: str, job: Job) -> Json:
        cid, notice = self._cid(compound, kind, job)
        names = [
            name for item in self._about(cid, "synonyms", job) for name in item.get("Synonym", [])
        ]
        return {"cid": cid} | self._listed("synonyms", names, job) | notice

    def describe(self, compound: str, kind: str, job: Job) -> Json:
        cid, notice = self._cid(compound, kind, job)
        items = self._about(cid, "description", job)
        described = next((item for item in items if "Description" in item), {})
        return notice | {
            "cid": cid,
            "name": next((item["Title"] for item in items if "Title" in item), None),
            "description": described.get("Description", "PubChem has no description.")[:1400],
            "source": described.get("DescriptionSourceName"),
            "url": described.get("DescriptionURL"),
        }

    def isomers(self, formula: str, most: int, job: Job) -> Json:
        path = f"compound/fastformula/{formula}/cids?list_return=listkey"
        cids: list[int] = []
        size = 0
        with suppress(NotFound):
            found = self._settled(path, job)["IdentifierList"]
            cids = found.get("CID", [])
            size = found.get("Size", len(cids))
            while len(cids) < min(size, most):
                page = f"listkey_start={len(cids)}&listkey_count={min(_PAGE, most - len(cids))}"
                path = f"compound/listkey/{_list_key(found)}/cids?{page}"
                if not (more := self._settled(path, job)["IdentifierList"]["CID"]):
                    raise DeviceError("PubChem's list ended before its stated size")
                cids += more
        return self._listed("cids", [int(cid) for cid in cids[:most] if cid], job) | {"total": size}

    def assays(self, compound: str, kind: str, measure: str | None, job: Job) -> Json:
        cid, notice = self._cid(compound, kind, job)
        rows: list[Activity] = []
        with suppress(NotFound):
            rows = _table(self._service.get("compound/cid/assaysummary", {"cid": str(cid)}, job))
        kept, others = list[Activity](), list[Activity]()
        for row in rows:
            is_wanted = not measure or (row.measure or "").lower() == measure.lower()
            (kept if is_wanted else others).append(row)
        return {"cid": cid} | self._activities(
            kept, job, notice.get("notice", ""), _left_out(others)
        )

    def assay(self, aid: int, job: Job) -> Json:
        reply = self._service.get(f"assay/aid/{aid}/summary", None, job)
        (about,) = (item for item in reply["AssaySummaries"]["AssaySummary"] if item["AID"] == aid)
        lines = about.get("Description") or []
        text = " ".join([lines] if isinstance(lines, str) else lines).strip()
        return {
            "aid": aid,
            "name": about.get("Name"),
            "source": about.get("SourceName"),
            "source_id": about.get("SourceID"),
            "description": text[:1400] or None,
            "file": self._keep(about, job) if len(text) > 1400 else None,
        }

    def assay_results(self, aid: int, job: Job) -> Json:
        return self._activities(
            _table(self._service.get(f"assay/aid/{aid}/concise", None, job)), job
        )

    def stop(self) -> None:
        """Nothing here goes on by itself."""

    def close(self) -> None:
        self._service.close()

    def _cid(self, compound: str, kind: str, job: Job) -> tuple[int, Json]:
        if not (compound := compound.strip()):
            raise InputError("The compound is blank.")
        if kind == "cid":
            if not re.fullmatch(r"[1-9]\d{0,9}", compound):
                raise InputError(f"A CID is a whole number, and {compound[:40]!r} is not.")
            return int(compound), {}
        kind = "inchi" if compound.startswith("InChI=") else kind
        reply: Json = {"IdentifierList": {"CID": []}}
        with suppress(NotFound):
            reply = self._service.get(f"compound/{kind}/cids", {kind: compound}, job)
        # A structure that is valid, but not in PubChem, has the CID 0.
        if not (cids := [int(cid) for cid in reply["IdentifierList"]["CID"] if cid]):
            raise NotFound(f"PubChem has no compound with the {kind} {compound[:200]!r}")
        others = ", ".join(map(str, cids[1:6]))
        said = (
            f"The {kind} matches several compounds. The CID {cids[0]} was taken, and not {others}."
        )
        return cids[0], {"notice": said} if others else {}

    def _properties(self, cids: list[int], names: list[str], job: Job) -> list[Json]:
        rows = []
        for start in range(0, len(cids), _BATCH):
            job.progress(start / len(cids), f"{start:,} of {len(cids):,} compounds")
            form = {"cid": ",".join(map(str, cids[start : start + _BATCH]))}
            with suppress(NotFound):
                reply = self._service.get(f"compound/cid/property/{','.join(names)}", form, job)
                rows += reply["PropertyTable"]["Properties"]
        if strays := {row["CID"] for row in rows} - {*cids}:
            raise DeviceError(
                f"PubChem answered for the CID {min(strays)}, which was not asked for"
            )
        # An unknown CID comes back as a row with nothing else in it.
        return [
            {_RENAMED.get(k, k): float(v) if k in _NUMBERS_AS_TEXT else v for k, v in row.items()}
            for row in rows
            if len(row) > 1
        ]

    def _about(self, cid: int, topic: str, job: Job) -> list[Json]:
        reply = self._service.get(f"compound/cid/{topic}", {"cid": str(cid)}, job)
        return [item for item in reply["InformationList"]["Information"] if item["CID"] == cid]

    def _settled(self, path: str, job: Job) -> Json:
        """Polls for as long as PubChem says that it is still at work."""
        while "Waiting" in (reply := self._service.get(path, None, job)):
            job.progress(None, "PubChem is searching")
            job.sleep(_service.POLL_SECONDS)
            path = f"compound/listkey/{_list_key(reply['Waiting'])}/cids?{path.partition('?')[2]}"
        return reply

    def _activities(self, rows: list[Activity], job: Job, *notices: str) -> Json:
        rows.sort(key=lambda row: (row.value is None, row.outcome != "Active", row.value or 0))
        listed = self._listed("rows", [row.model_dump() for row in rows], job)
        valued = [row for row in rows if row.value is not None]
        notice = " ".join(filter(None, [*notices, _BOUNDS * bool(valued)]))
        values = "; ".join(row.in_words() for row in valued[:SHOWN])
        told = {"values": values or None} | ({"notice": notice} if notice else {})
        return Activities(**listed).model_dump() | told

    def _listed(self, name: str, items: list[Any], job: Job) -> Json:
        long = len(items) > SHOWN or len(json.dumps(items)) > 5000
        shown = items[:SHOWN]
        while len(shown) > 1 and len(json.dumps(shown)) > 5000:
            shown.pop()
        return {"total": len(items), name: shown, "file": self._keep(items, job) if long else None}

    def _keep(self, content: Any, job: Job) -> str:
        text = json.dumps(content, indent=1)
        path = self._folder / "results" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
        write_whole(path, text)
        job.artifact(path)
        return str(path)


def _list_key(found: Json) -> int:
    return int(found["ListKey"])


def _left_out(rows: list[Activity]) -> str:
    kinds = Counter(
        "with no value" if row.value is None else row.measure or "with a value but no name"
        for row in rows
    )
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return f"The filter left out: {counts}." if rows else ""


def _table(reply: Json) -> list[Activity]:
    """PubChem repeats a measurement for each of its assay's targets."""
    columns = reply["Table"]["Columns"]["Column"]
    targets: dict[tuple[Any, ...], tuple[Activity, dict[str, None]]] = {}
    for row in reply["Table"].get("Row", []):
        cells = {name: cell for name, cell in zip(columns, row["Cell"], strict=True) if cell != ""}
        fields = {
            field: next((cells[name] for name in names if name in cells), None)
            for field, names in _COLUMNS.items()
        }
        fields["assay"] = fields["assay"] and fields["assay"][:200]
        gene = "Target Accession" not in cells and fields["target"]
        fields["target"] = f"gene {gene}" if gene else fields["target"]
        activity = Activity.model_validate(fields)
        if activity.value is not None and not math.isfinite(activity.value):
            raise ValueError(f"AID {activity.aid} has the value {activity.value}")
        same = (*activity.model_dump(exclude={"target"}).values(), *map(cells.get, _TELLS_APART))
        targets.setdefault(same, (activity, {}))[1][activity.target or ""] = None
    return [
        first.model_copy(update={"target": ", ".join(filter(None, named)) or None})
        for first, named in targets.values()
    ]

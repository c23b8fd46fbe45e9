"""PubChem's declaration."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Driver, FreeText, Instrument, Place, Unit, command

Query = Annotated[str, Field(min_length=1, max_length=4000, examples=["aspirin"]), FreeText()]
Kind = Literal["name", "smiles", "inchi", "inchikey", "cid"]
Cid = Annotated[int, Field(ge=1, lt=2**31)]
Aid = Annotated[int, Field(ge=1, lt=2**31), Called("assay")]
Measure = Literal["Ki", "Kd", "IC50", "EC50", "AC50", "Potency"]
Property = Annotated[str, Field(pattern=r"^[A-Z][A-Za-z0-9]{2,40}$", examples=["XLogP"])]
Formula = Annotated[str, Field(pattern=r"^[A-Za-z0-9()+-]{1,100}$", examples=["C6H6"]), FreeText()]
_SECONDS = 600


class Compound(BaseModel):
    cid: int
    name: str | None = None
    formula: str | None = None
    molecular_weight: Annotated[float | None, Unit("g/mol"), Called("mass")] = None
    smiles: str | None = None
    inchikey: str | None = None
    iupac_name: str | None = None


class Activity(BaseModel):
    """One measurement. `target` lists each that PubChem gives it for, and `value` may be a bound."""

    aid: int
    cid: int | None = None
    outcome: str | None = None
    measure: str | None = None
    value: Annotated[float | None, Unit("micromolar"), Called("Ki", "Kd", "IC50", "EC50")] = None
    target: str | None = None
    assay: str | None = None
    pubmed: int | None = None

    def in_words(self) -> str:
        outcome, target = self.outcome or "no outcome given", self.target or "not given"
        value = f"{self.measure or 'unnamed value'} {self.value:g} µM"
        return f"{value} in AID {self.aid} ({outcome}; target {target})"


class Activities(BaseModel):
    """`rows` are the first few measurements. The whole table is in `file`."""

    total: int
    rows: list[Activity]
    file: str | None = None


class PubChem(Instrument):
    """PubChem chemical database, which looks up compounds, reagents and bioassays."""

    class Chart(StateMachine):
        ready = State(initial=True)
        lookup = ready.to.itself()

    class Settings(BaseModel):
        url: str = "https://pubchem.ncbi.nlm.nih.gov/rest/pug"
        cache_days: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 30.0

    examples = {
        "Look up toluene": ["lookup"],
        "What is the molecular weight of sodium azide?": ["lookup"],
        "What other names does paracetamol go by?": ["synonyms"],
        "Tell me about caffeine": ["describe"],
        "Which assays give a Ki for naloxone?": ["assays"],
        "Who deposited assay 1000?": ["assay"],
    }

    @command("information", returns=Compound, timeout=_SECONDS)
    def lookup(self, compound: Query, kind: Kind = "name") -> None:
        """Look up a compound's CID, formula, molecular weight (molar mass) and structure."""

    @command("information", timeout=_SECONDS)
    def properties(
        self,
        cids: Annotated[list[Cid], Field(min_length=1, max_length=10_000)],
        names: Annotated[list[Property], Field(min_length=1, max_length=50)],
    ) -> None:
        """Get computed properties, such as XLogP or TPSA, for a list of CIDs."""

    @command("information", timeout=_SECONDS)
    def synonyms(self, compound: Query, kind: Kind = "name") -> None:
        """List a compound's synonyms and other names."""

    @command("information", timeout=_SECONDS)
    def describe(self, compound: Query, kind: Kind = "name") -> None:
        """Describe a compound in words, with the description's source."""

    @command("information", timeout=_SECONDS)
    def isomers(self, formula: Formula, most: Annotated[int, Field(ge=1, le=10_000)] = 100) -> None:
        """List the isomers that share a molecular formula."""

    @command("information", returns=Activities, timeout=_SECONDS)
    def assays(self, compound: Query, kind: Kind = "name", measure: Measure | None = None) -> None:
        """List the bioassays that tested a compound, and its activity in each."""

    @command("information", timeout=_SECONDS)
    def assay(self, aid: Aid) -> None:
        """Get one assay's description and depositor."""

    @command("information", returns=Activities, timeout=_SECONDS)
    def assay_results(self, aid: Aid) -> None:
        """Get the results for everything that one assay tested."""

    def driver(self, place: Place) -> Driver:
        from sciborg_instruments.pubchem._driver import PubChemDriver

        return PubChemDriver(self.settings, place.home)

"""The library's declaration. It imports without the `retrieval` extra."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Driver, FreeText, Instrument, Place, command

Question = Annotated[str, Field(min_length=1, max_length=2000), FreeText(whole=True)]
Count = Annotated[int, Field(ge=1, le=20)]
_DAY = 86_400


class Documents(Instrument):
    """Library of the lab's documents, manuals, procedures and protocols, which answers questions."""

    class Chart(StateMachine):
        ready = State(initial=True)
        search = ready.to.itself()

    class Settings(BaseModel):
        """`least_similarity` is the cosine below which a passage is taken to be no answer.

        With `manual`, sciborg's own manual is searched too.
        """

        folder: Path = Path("documents")
        model: str | None = None
        base_url: str | None = None
        least_similarity: Annotated[float, Field(ge=-1, le=1)] = 0.4
        manual: bool = False

    examples = {
        "What does the manual say about cleaning the probe?": ["search"],
        "Explain what a Friedel pair is": ['search("Explain what a Friedel pair is")'],
        "How does indexing work?": ['search("How does indexing work?")'],
        "Which gloves does the protocol call for?": ["search"],
        "Find the procedure for drying toluene": ["search"],
        "How should we store the standards?": ["search"],
        "What did we get in the earlier runs with toluene?": ["recall"],
        "When did we last calibrate?": ["recall"],
    }

    @command("information", timeout=_DAY)
    def search(self, question: Question, count: Count = 5) -> None:
        """Find the passages in the documents that answer a question. Cite their file and page."""

    @command("information", timeout=_DAY)
    def recall(self, question: Question, count: Count = 3) -> None:
        """Remember what was done in earlier runs."""

    @command("information", timeout=_DAY)
    def index(self) -> None:
        """Index new and changed files, and name those that are unreadable."""

    def driver(self, place: Place) -> Driver:
        from sciborg_instruments.documents._driver import Librarian

        return Librarian(self.settings, place.home)

"""What a paper may cite besides its own runs: a bibliography, published values and constants."""

from __future__ import annotations

import logging
import re
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from sciborg_graph import DeviceError, InputError, find_numbers, read_text
from sciborg_instruments.campaign._contract import Name, Strict, Text, problems_of
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._task import FOR_THE_PAPER, Task
from sciborg_instruments.campaign._typst import compile_pdf

_FIELDS = (
    "author editor title journal booktitle publisher institution school howpublished year volume "
    "number pages doi url"
).split()
_LITERAL = re.compile(r"(?<![\w.])(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Published(Strict):
    """A score that someone else reported, on the scale of one of the task's evaluators."""

    name: Annotated[str, Field(min_length=2, max_length=100)]
    value: float
    cite: str
    stage: Literal["search", "final"] | None = None


class Constant(Strict):
    value: float
    description: Text


class Declared(Strict):
    """What for-paper/sources.toml holds."""

    published: dict[Name, Published] = {}
    constants: dict[Name, Constant] = {}


def sources_of(task: Task, bibliography: Path | None, selected: Program) -> dict[str, Any]:
    """As they are staged with the evidence. Raises InputError if a file is not valid."""
    folder = task.folder / FOR_THE_PAPER
    references: dict[str, dict[str, str]] = {}
    for path in [*sorted(folder.glob("*.bib")), *filter(None, [bibliography])]:
        references |= _references(path)
    declared, stage = (
        _declared(folder / "sources.toml"),
        "final" if task.contract.final else "search",
    )
    published = {}
    for name, entry in declared.published.items():
        if (key := citation_key(entry.cite)) not in references:
            raise InputError(
                f"The published value {name} cites {entry.cite}, which is in no bibliography."
            )
        published[f"published-{name}"] = entry.model_dump() | {
            "cite": key,
            "stage": entry.stage or stage,
        }
    constants = [
        [c.value, f"{c.description}, in sources.toml"] for c in declared.constants.values()
    ]
    return {
        "references": references,
        "published": published,
        "declared": constants,
        "constants": constants + list(_constants(task, selected)),
    }


def _declared(path: Path) -> Declared:
    try:
        text = read_text(path, "list of sources", 1) if path.exists() else ""
        return Declared.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InputError(f"{path} is not valid: {'; '.join(problems_of(error))}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _constants(task: Task, selected: Program) -> Iterator[list[Any]]:
    """Each number that the task states, or that its code holds."""
    contract = task.contract
    procedures = [p for p in (contract.search, contract.final) if p]
    stated = [contract.name, contract.goal, *(p.procedure for p in procedures)]
    stated += [
        f"{contract.limits.seconds:g}",
        contract.reference.method if contract.reference else "",
    ]
    stated += [read_text(path, "brief", 1) for path in task.folder.glob("brief.md")]
    found = {number.value: "the task's description" for number in find_numbers(" ; ".join(stated))}
    evaluators = Program(task.evaluation_code())
    for program in (selected, task.initial, evaluators):
        for name, text in program.sources().items():
            for literal in _LITERAL.findall(re.sub(r"(?m)(?:#|//) .*", "", text)):
                found.setdefault(float(literal.replace("_", "")), name)
    return ([value, where] for value, where in found.items() if abs(value) < 1e300)


def citation_key(key: str) -> str:
    """One that both Typst and BibTeX take."""
    return re.sub(r"[^A-Za-z0-9_:-]", "-", key.strip())


def _references(path: Path) -> dict[str, dict[str, str]]:
    from bibtexparser.entrypoint import parse_string
    from pylatexenc.latex2text import LatexNodes2Text

    logging.getLogger("bibtexparser").setLevel(logging.ERROR)
    library = parse_string(read_text(path, "bibliography", 5))
    if library.failed_blocks:
        line = (library.failed_blocks[0].start_line or 0) + 1
        raise InputError(
            f"The entry on line {line} of {path} is not valid BibTeX, or repeats a key."
        )
    if not library.entries:
        raise InputError(f"{path} has no BibTeX entries.")
    plain = LatexNodes2Text().latex_to_text
    references = {}
    for entry in library.entries:
        fields = {name.lower(): str(field.value) for name, field in entry.fields_dict.items()}
        fields.setdefault("year", fields.get("date", "")[:4])
        fields.setdefault("journal", fields.get("journaltitle", ""))
        # As plain text, so that nothing in an entry is a command when the paper is typeset.
        references[citation_key(entry.key)] = {"type": re.sub(r"\W", "", entry.entry_type)} | {
            name: " ".join(
                (
                    text
                    if name in ("url", "doi")
                    else plain(re.sub(r"(?<!\\)([%&])", r"\\\1", text))
                ).split()
            )
            for name in (*_FIELDS, "abstract")
            if (text := fields.get(name))
        }
    return references


def bibtex(
    references: Mapping[str, Mapping[str, str]], keys: Iterable[str], *, ascii_only: bool
) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    def written(name: str, text: str) -> str:
        text = re.sub(r"[{}\\]", "", text)
        if ascii_only:
            text = unicode_to_latex(text, unknown_char_policy="unihex", unknown_char_warning=False)
        elif name not in ("url", "doi"):
            text = re.sub(r"[%&#$_]", r"\\\g<0>", text)
        return f"{{{text}}}" if name == "title" else text

    return "\n".join(
        f"@{references[key]['type']}{{{key},\n"
        + "".join(
            f"  {name} = {{{written(name, text)}}},\n"
            for name, text in references[key].items()
            if name in _FIELDS
        )
        + "}\n"
        for key in keys
    )


def require_sources(task: Task, bibliography: Path | None) -> None:
    """Raises InputError before a search, for what would stop its paper afterwards."""
    if not ((task.folder / FOR_THE_PAPER).exists() or bibliography):
        return
    if references := sources_of(task, bibliography, task.initial)["references"]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.bib").write_text(
                bibtex(references, references, ascii_only=False), "utf-8"
            )
            Path(folder, "a.typ").write_text('#bibliography("a.bib")', "utf-8")
            try:
                compile_pdf(Path(folder, "a.typ"))
            except DeviceError as error:
                raise InputError(
                    f"The bibliography cannot be typeset: {str(error).partition(': ')[2]}"
                ) from None

"""Stages the evidence, and builds the paper from it: manuscript, figures, claim map and PDF."""

from __future__ import annotations

import hashlib
import re
import shutil
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path

from sciborg_graph import DeviceError
from sciborg_instruments.campaign._claims import CYCLES, NOTES, Claims, Json, half_width
from sciborg_instruments.campaign._contract import FORMAT, Contract
from sciborg_instruments.campaign._plots import plot_ablations, plot_scores
from sciborg_instruments.campaign._program import write_json
from sciborg_instruments.campaign._typst import compile_pdf
from sciborg_instruments.campaign._writer import SECTIONS, Writer


class Paper:
    def __init__(self, out: Path, contract: Contract) -> None:
        self.folder, self._contract = out / "paper", contract
        self.evidence, self.source = self.folder / "evidence", self.folder / "paper.typ"

    def stage(
        self, results: Mapping[str, Path], artifacts: Path, notes: Json, search: Json
    ) -> None:
        """Copy the raw results in, byte for byte. The writer and the audit read nothing else."""
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, path in results.items():
            (self.evidence / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.evidence / name)
        if artifacts.is_dir():
            shutil.copytree(artifacts, self.evidence / "artifacts")
        contract = self._contract.model_dump(mode="json")
        write_json(self.evidence / NOTES, {"format": FORMAT, "contract": contract, **notes})
        write_json(self.evidence / CYCLES, {"format": FORMAT, **search})

    def write(self, discussion: str) -> dict[str, str]:
        """Returns each claim's number by its id. Raises DeviceError if the paper is not valid."""
        claims = Claims(self.evidence, self._contract)
        text = Writer(claims, self._contract).manuscript(discussion)
        self.source.write_text(text, encoding="utf-8")
        write_json(self.folder / "claims.json", claims.to_json(text))
        figures = dict(self._figures(claims, text))
        write_json(self.folder / "figures.json", {"format": FORMAT, "figures": figures})
        if missing := [name for name in SECTIONS if f"\n= {name}\n" not in text]:
            raise DeviceError(f"the manuscript has no section {missing[0]}")
        compile_pdf(self.source)
        return {key: markup.rpartition("[")[2][:-2] for key, markup in claims.markup.items()}

    def mark(self, findings: int) -> None:
        """Say on the first page how many findings are left. No line of the source moves."""
        text = self.source.read_text(encoding="utf-8")
        marked = re.sub(r"\A#let findings = \d+", f"#let findings = {findings}", text)
        self.source.write_text(marked, encoding="utf-8")
        compile_pdf(self.source)

    def _figures(self, claims: Claims, text: str) -> Iterator[tuple[str, Json]]:
        def entry(path: Path, sources: list[str]) -> tuple[str, Json]:
            return path.name, {
                "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
                "sources": {name: claims.hashes[name] for name in sources},
            }

        if 'image("scores.png"' in text:
            search = claims.files[CYCLES]
            cycles = [search["start"], *search["cycles"]]
            yield entry(
                plot_scores(cycles, self._contract.score, self.folder / "scores.png"), [CYCLES]
            )
        if 'image("ablations.png"' in text:
            effects = {
                v["run"]: values
                for v in claims.notes["variants"]
                if v["run"] and v["kind"] == "ablation"
                if (values := claims.differences(v["run"], "selected", "score", "search"))
            }
            bars = {
                claims.notes["names"][run]: (statistics.mean(values), half_width(values))
                for run, values in effects.items()
            }
            sources = [f"search/{run}.json" for run in ("selected", *effects)]
            yield entry(plot_ablations(bars, self.folder / "ablations.png"), sources)

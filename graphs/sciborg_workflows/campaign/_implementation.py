"""From a method's description to a task that reproduces it, one checked stage at a time.

The constraints come first, and the evaluator next. Neither can change once its stage has passed, so
a method that fails cannot be rescued by weakening what it is held to.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sciborg_instruments.campaign import Rejected
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._drafting import files_in, write_task
from sciborg_workflows.campaign._study import Ended, Json, Study
from sciborg_workflows.campaign._validation import objections

_PROGRAM = "program.py"


class Implementation:
    """The files so far, and the record of the stages that made them."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._files = {_PROGRAM: "", "brief.md": f"{study.options.brief}\n"}
        self.stages: list[Json] = []

    def build(self) -> None:
        """Raises Ended at the first stage that no round passes."""
        self._stage("Constraints", _prompts.CONSTRAINTS, "task.toml".__eq__, self._constraints)
        reference = self._study.task.contract.reference
        self._stage(
            "Data and baselines",
            "Stage: data. Send each evaluator, its data, and each baseline's program.",
            lambda name: name not in self._files,
            self._baselines,
        )
        components = list(reference.components if reference else ())
        for count, name in enumerate(components, 1):
            self._stage(
                f"Component {name}",
                f"Stage: the component {name}. Send {_PROGRAM}, with it added to what is there.",
                _PROGRAM.__eq__,
                partial(self._defined, components[:count]),
            )
        self._stage(
            "Pipeline",
            f"Stage: the whole method. Send {_PROGRAM}, with an interface that uses the components.",
            _PROGRAM.__eq__,
            self._runs,
        )

    def _stage(
        self,
        name: str,
        request: str,
        may_write: Callable[[str], bool],
        check: Callable[[str], None],
    ) -> None:
        study = self._study
        so_far = "".join(f"=== {n} ===\n{text}" for n, text in self._files.items() if text)
        turns = [f"The method's description is brief.md. The files so far:\n{so_far}\n{request}"]
        for number in range(1, study.options.attempts + 1):
            key, reply = f"implement{len(self.stages) + 1}/round{number}", "[cut off]"
            try:
                reply = study.ask(f"{key}/ask", "implement", _prompts.IMPLEMENT, *turns)
                sent = files_in(reply)
                if not (allowed := {n: text for n, text in sent.items() if may_write(n)}):
                    raise Rejected("it has none of the files that this stage asks for")
                write_task(study, key, self._files | allowed)
                check(key)
            except Rejected as why:
                problem = str(why)
                turns[1:] = [reply, f"The stage did not pass: {problem}\nSend its files again."]
                continue
            self._files |= allowed
            self.stages.append(
                {"stage": name, "outcome": f"Written by the model, in round {number}"}
            )
            return
        self.stages.append({"stage": name, "outcome": problem})
        lines = [f"{entry['stage']}: {entry['outcome']}" for entry in self.stages]
        raise Ended(
            "\n".join([*lines, "The method was not reproduced."]), result={"stages": self.stages}
        )

    def _constraints(self, key: str) -> None:
        contract = self._study.task.contract
        if contract.reference is None or not contract.reference.components:
            raise Rejected("task.toml needs a [reference] table with at least one component")
        drafted = contract.model_dump_json(exclude_defaults=True)
        shown = f"Description: {self._study.options.brief}\nConstraints: {drafted}"
        reply = self._study.ask(f"{key}/review", "review", _prompts.REVIEW_CONSTRAINTS, shown)
        if problems := objections(reply):
            raise Rejected(f"a reviewer objects: {'; '.join(problems)}")

    def _baselines(self, key: str) -> None:
        study, task = self._study, self._study.task
        checks = study.call(f"{key}/inspect", "inspect")["checks"]
        if failed := [
            c["detail"] for c in checks if c["status"] == "failed" and c["name"] != "interface"
        ]:
            raise Rejected("; ".join(failed))
        reference = task.contract.reference
        for name, path in reference.baselines.items() if reference else ():
            program = study.store(task.program_at(task.folder / path))
            result = study.call(
                f"{key}/{name}", "evaluate", program=program, seeds=[0], as_baseline=True
            )
            _require_correct(f"the baseline {name}", result)

    def _defined(self, components: list[str], key: str) -> None:
        for absent in self._study.call(f"{key}/inspect", "inspect")["absent"]:
            if any(f" {name} " in absent["detail"] for name in components):
                raise Rejected(f"{absent['detail']}, or {_PROGRAM} is not valid Python")

    def _runs(self, key: str) -> None:
        found = self._study.call(f"{key}/inspect", "inspect")
        if failed := [c["detail"] for c in found["checks"] if c["status"] == "failed"]:
            raise Rejected("; ".join(failed))
        _require_correct("the method", self._study.evaluate(f"{key}/run", found["initial"], [0]))


def _require_correct(what: str, result: Json) -> None:
    if not result["correct"]:
        raise Rejected(f"{what} is incorrect: {result['reason']}\n{result['feedback']}".strip())

"""Writes a draft as Python. A driver's own words go only into string literals and comments."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator

from sciborg_graph._adopt.draft import Command, Draft, Region, Value
from sciborg_graph._adopt.members import DriverClass, Method

_HEAD = '''\
"""Drafted from {name} by `sciborg adopt`. Settle each UNSURE before use."""

{imports}
'''
_SETTINGS = '''
    class Settings(BaseModel):
        """It is simulated unless `connect` is set.

        `options` go to the driver's constructor. Or `device` names one that is made already, as
        "module:object".
        """

        connect: bool = False
        options: dict[str, Any] = {}
        device: str | None = None
'''
_ADAPTER = """
    def driver(self, place):
        return Adapter(self.settings) if self.settings.connect else self.simulator(place)


class Adapter(Driver):
    def __init__(self, settings):
        self.settings = settings
        self.address = f"{name}:{{settings.device or sorted(settings.options.items())}}"

    @cached_property
    def device(self):
        if self.settings.device:
            return pkgutil.resolve_name(self.settings.device)
        from {module} import {name}

        return {name}(**self.settings.options)
"""
_SET_UP = """
    async def ready(self):
        if not getattr(self.device, "setup_finished", False):
            await self.device.setup()
            vars(self.device)["setup_finished"] = True
        return self.device
"""
_ERRORS = """
    def raise_errors(self):
        if errors := self.device.check_errors():
            raise DeviceError(f"it reports {errors}")
"""
_READ_BACK = """
    @staticmethod
    def read_back(name, wanted, found, tolerance=1e-3):
        \"""`tolerance` is a share of what was wanted. A word may come back in its short form.\"""
        if isinstance(wanted, str) and isinstance(found, str):
            short, long = sorted((each.strip('" ').lower() for each in (wanted, found)), key=len)
            took = short == long or (len(short) > 2 and long.startswith(short) and long.isalpha())
        else:
            try:
                took = abs(float(found) - float(wanted)) <= tolerance * abs(float(wanted))
            except (TypeError, ValueError):
                took = found == wanted
        if not took:
            raise DeviceError(f"{name} reads back as {found!r}, not {wanted!r}")
        return found
"""
# With no separator or quote, text cannot add a command to the line that it is sent in.
_PLAIN_TEXT = 'Field(pattern=r"^[A-Za-z0-9 _.+-]*$")'


def declaration_text(draft: Draft, name: str) -> str:
    about = draft.driver.doc.strip().split("\n\n")[0] or draft.driver.name
    lines = [*_comments(draft.unsure, 0), f"class {name}(Instrument):", _docstring(about, 4), ""]
    lines += _chart(draft)
    if handles := [handle for command in draft.commands for handle in command.hands_on]:
        lines += ["", "    class Data(BaseModel):"]
        lines += [f"        {handle}: str | int | None = None" for handle in dict.fromkeys(handles)]
    if active := [region.states[1] for region in draft.regions if draft.is_stopped(region)]:
        lines += ["", f"    active_states = {json.dumps(active)}"]
    lines.append(_SETTINGS.rstrip())
    for command in draft.commands:
        lines += ["", *_command(draft, command)]
    for region in draft.regions:
        lines += _switch_guards(region)
    lines.append(_ADAPTER.format(name=draft.driver.name, module=draft.driver.module).rstrip())
    lines += [_SET_UP.rstrip()] * (draft.driver.library == "pylabrobot")
    lines += [_ERRORS.rstrip()] * draft.driver.has_error_queue
    reads_back = any(command.source.reads_back or command.read_back for command in draft.commands)
    lines += [_READ_BACK.rstrip()] * reads_back
    for command in draft.commands:
        lines += ["", *_forward(draft.driver, command)]
    body = "\n".join([*lines, "", *_stop(draft), ""])
    return f"{_HEAD.format(name=draft.driver.name, imports=_imports(body))}\n\n{body}"


def check_text(module: str, name: str) -> str:
    return (
        f"from {module} import {name}\n\nfrom sciborg_graph.testing import instrument_test\n\n"
        f"test_{module} = instrument_test({name})\n"
    )


def _imports(body: str) -> str:
    def of(module: str, *marks: str) -> list[str]:
        used = [mark.strip("@([:]") for mark in marks if mark in body]
        return [f"from {module} import {', '.join(used)}"] * bool(used)

    ours = ("DeviceError(", "Driver", "Instrument", "Outcome(", "Unit(", "@command", "@guard")
    groups = [
        [
            "import pkgutil",
            *of("functools", "cached_property"),
            *of("typing", "Annotated[", "Any]", "Literal["),
        ],
        of("pydantic", "BaseModel", "Field(") + of("statemachine", "State(", "StateMachine"),
        of("sciborg_graph", *ours),
    ]
    return "\n\n".join("\n".join(group) for group in groups)


def _comments(texts: list[str], indent: int, mark: str = "UNSURE: ") -> Iterator[str]:
    for text in dict.fromkeys(texts):
        safe = "".join(letter if letter.isprintable() else " " for letter in text)
        margin = " " * indent + "# "
        yield from textwrap.wrap(
            f"{mark}{safe}.", 100, initial_indent=margin, subsequent_indent=margin
        )


def _docstring(text: str, indent: int) -> str:
    escaped = json.dumps(
        " ".join(text.split()).encode(errors="replace").decode(), ensure_ascii=False
    )
    return f'{" " * indent}""{escaped}""'


def _chart(draft: Draft) -> Iterator[str]:
    yield "    class Chart(StateMachine):"
    yield "        class whole(State.Parallel):"
    for region in draft.regions:
        yield from _region(draft, region)
    # The commands that change no state.
    yield "            class commands(State.Compound):"
    yield "                ready = State(initial=True)"
    for command in draft.commands:
        if draft.region_of(command) is None:
            yield from _event(command, "ready", "ready")
    yield "                stop = ready.to.itself()"


def _region(draft: Draft, region: Region) -> Iterator[str]:
    first, second = region.states
    yield f"            class {region.name}(State.Compound):"
    yield f"                {first} = State(initial=True)"
    yield f"                {second} = State()"
    for command in (command for command in draft.commands if command.name in region.events):
        target = region.events[command.name]
        # With no opposite, it may simply be done again.
        sources = first if target == second else second
        is_alone = len(region.events) == 1 or region.is_anything
        yield from _event(command, target, f"{first}, {second}" if is_alone else sources)
    if region.switch:
        needs = [f"is_{state}" for state in region.switch.needs]
        off, on = (
            f"{state}.from_({first}, {second}, cond={json.dumps([f'asks_for_{state}', *needs])})"
            for state in region.states
        )
        yield f"                {region.switch.name} = ("
        yield from (
            f"                    {off}",
            f"                    | {on}",
            "                )",
        )
    if draft.is_stopped(region):
        yield f"                stop = {second}.to({first})"
    yield ""


def _switch_guards(region: Region) -> Iterator[str]:
    if region.switch:
        name = region.switch.values[0].name
        for state, negation in zip(region.states, ("not ", ""), strict=True):
            yield from ("", '    @guard("it must be true or false")')
            yield f"    def asks_for_{state}(self, {name}: bool) -> bool:"
            yield f"        return {negation}{name}"


def _event(command: Command, target: str, sources: str) -> Iterator[str]:
    margin = " " * 16
    if not command.needs:
        yield f"{margin}{command.name} = {target}.from_({sources})"
        return
    yield f"{margin}{command.name} = {target}.from_("
    yield from (f"{margin}    {sources},", f"{margin}    cond=[")
    for state, why in command.needs.items():
        yield from _comments([why], 24, "")
        yield f'{margin}        "is_{state}",'
    yield from (f"{margin}    ],", f"{margin})")


def _command(draft: Draft, command: Command) -> Iterator[str]:
    region = draft.region_of(command)
    # Plan repair may open a lid, but must not undo a person's work.
    undoes = region and region.events.get(command.name, "").endswith(
        ("_empty", "_released", "_detached")
    )
    moves = command.source.name.startswith("move") or command.source.access == "set"
    never_added = ", insertable=False" * bool(
        command.consequence == "reversible" and (undoes or moves)
    )
    yield from _comments(command.unsure, 4)
    yield f'    @command("{command.consequence}"{never_added})'
    given = [value for value in command.values if not value.handed_on]
    if given:
        yield from (f"    def {command.name}(", "        self,", "        *,")
        yield from (f"        {_parameter(value, draft.driver)}," for value in given)
        yield "    ) -> None:"
    else:
        yield f"    def {command.name}(self) -> None:"
    yield _docstring(command.summary, 8)
    yield from (f'        self.cannot_predict("{handle}")' for handle in command.hands_on)


def _parameter(value: Value, driver: DriverClass) -> str:
    ends = (("ge", value.low), ("le", value.high))
    bounds = ", ".join(f"{name}={end:.12g}" for name, end in ends if end is not None)
    marks = [f"Unit({json.dumps(value.unit, ensure_ascii=False)})"] * bool(value.unit)
    marks += [f"Field({bounds})"] * bool(bounds)
    hint, optional, _ = value.hint.partition(" | None")
    marks += [_PLAIN_TEXT] * (hint == "str" and driver.library == "pymeasure")
    hint = f"Annotated[{', '.join([hint, *marks])}]" if marks else hint
    return f"{value.name}: {hint}{optional}" + f" = {value.default}" * (value.default is not None)


def _forward(driver: DriverClass, command: Command) -> Iterator[str]:
    own = [value.name for value in command.values if not value.handed_on]
    wants_job = any(value.handed_on for value in command.values)
    source = command.source
    is_async = source.is_async or bool(command.read_back and command.read_back[0].source.is_async)
    head = ", ".join(["self", *own, *["job"] * wants_job])
    yield f"    {'async ' * is_async}def {command.name}({head}):"
    call = _call(driver, source, _passed(command.values, command))
    checks = driver.has_error_queue and command.consequence != "information"
    if source.access == "set":
        yield f"        {call} = {own[0]}"
        yield from ["        self.raise_errors()"] * checks
        if source.reads_back:
            yield from _read_back(call, command.values[0])
    elif command.read_back:
        getter, value = command.read_back
        yield f"        {call}"
        yield from ["        self.raise_errors()"] * checks
        reading = _call(driver, getter.source, _passed(getter.values, command))
        yield from _read_back(reading, value)
    elif command.hands_on:
        kept = ", ".join(f'"{handle}": result["{handle}"]' for handle in command.hands_on)
        yield f"        result = {call}"
        yield f"        return Outcome(result=result, data={{{kept}}})"
    elif checks:
        yield from (
            f"        result = {call}",
            "        self.raise_errors()",
            "        return result",
        )
    else:
        yield f"        return {_with_its_unit(call, command.unit)}"


def _passed(wanted: list[Value], command: Command) -> str:
    """The arguments of a call that takes `wanted`, from those that `command` was given."""
    given = {value.source.name: value for value in command.values}
    return ", ".join(
        ("" if value.source.positional_only else f"{name}=")
        + (f'job.expected["{name}"]' if given[name].handed_on else given[name].name)
        for value in wanted
        if (name := value.source.name) in given
    )


def _read_back(attribute: str, value: Value) -> Iterator[str]:
    """A number is told as the device took it, since a step may round it a little."""
    if value.hint == "bool":
        yield f"        if bool({attribute}) != {value.name}:"
        yield f'            raise DeviceError("{value.name} does not read back as it was set")'
    else:
        found = f'self.read_back("{value.name}", {value.name}, {attribute})'
        yield f"        return {_with_its_unit(found, value.unit)}"


def _with_its_unit(value: str, unit: str) -> str:
    return f'{{"value": {value}, "unit": "{unit}"}}' if unit else value


def _stop(draft: Draft) -> Iterator[str]:
    is_async = any(stop.is_async for stop in draft.stops)
    yield f"    {'async ' * is_async}def stop(self):"
    for stop in draft.stops:
        yield f"        {_call(draft.driver, stop, '')}{' = False' * (stop.access == 'set')}"
    if not draft.stops:
        yield '        raise DeviceError("its driver has no stop")'


def _call(driver: DriverClass, method: Method, arguments: str) -> str:
    needs_setup = driver.library == "pylabrobot" and method.is_async
    member = f"{'(await self.ready())' if needs_setup else 'self.device'}.{method.path}"
    return (
        f"{'await ' * method.is_async}{member}({arguments})" if method.access == "call" else member
    )

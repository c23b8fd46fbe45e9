"""A driver's commands, states and ordering rules, from its names, docstrings and error messages."""

from __future__ import annotations

import re
from collections.abc import Iterator

from statemachine import StateMachine

from sciborg_graph._adopt.draft import Command, Draft, Region
from sciborg_graph._adopt.members import DriverClass, Method
from sciborg_graph._adopt.read_backs import find_read_backs
from sciborg_graph._adopt.values import is_plain, read_value, returned_names, stated_unit
from sciborg_graph._declaration.checks import RESERVED
from sciborg_graph._declaration.driver import Driver
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._text.wording import stem, words_of

# A verb, its opposite, the state that the opposite leads to, and the state that it does.
_PAIRS = [
    pair.split()
    for pair in (
        "open close closed open, load unload empty loaded, insert remove empty loaded, "
        "connect disconnect disconnected connected, allocate release unallocated allocated, "
        "acquire release released held, lock unlock unlocked locked, enable disable off on, "
        "start stop idle running, on off off on, arm disarm disarmed armed, "
        "mount unmount empty mounted, attach detach detached attached"
    ).split(", ")
]
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"
_STOPS = ("emergency_stop", "stop", "abort", "halt", "estop")
_SWITCHES_OFF = re.compile(r"(?:disable|stop)_(?:\w+_)?(?:source|output|shaking|rf)|deactivate\w*")
_EMITS = "(?:output|source|rf|laser|emission|heater)"
_OUTPUT = re.compile(
    rf"(?:\w+\.)*(?:output|source|output_state|rf_out|enable_{_EMITS}|(?:\w+_)?{_EMITS}_(?:enabled?|on))"
)
_READS = {"get", "read", "is", "has", "query", "list", "status", "check", "info", "version"}
_SETS = {"set", "update", "select", "configure", "move"}
_BEFORE = re.compile(
    r"(?i)\b(?:must|should|needs?|call|run|required?)\b.*?\b(?:before|prior to) (.+)"
)
_AFTER = re.compile(
    r"(?i)\b(?:(?:must|only|should|call|run)\b.*?\bafter|requires?(?: that)?) (.+)|\bcall (.+) first"
)
_STATE = re.compile(r"(?i)\b(\w+) (is|are|must be|is not|must not be) (?:already )?(\w+)")
_FORBIDS = re.compile(
    r"(?i)\b(?:cannot|can't|never|do not|don't|must not)\b.*?\b(?:when|while|if)\b"
)
_SOUNDS_LIKE_A_RULE = re.compile(r"(?i)\b(?:must|before|after|only|never|prior|requires?|while)\b")
_EVERYTHING = re.compile(
    r"(?i)\b(?:any|all|every)(?:thing)?\b(?: other| else)?|other (?:command|method)"
)
_TAKEN = {
    *RESERVED,
    "device",
    "ready",
    "raise_errors",
    "read_back",
    "whole",
    "commands",
    *dir(Driver),
    *dir(Instrument),
    *dir(StateMachine),
}


def understand(driver: DriverClass) -> Draft:
    stops, unsure = _stops(driver), list(driver.oddities)
    commands = []
    for method in driver.methods:
        needed = (each for each in method.arguments if each.default is None)
        if odd := next((each for each in needed if not is_plain(each)), None):
            unsure.append(f"{method.name} takes a {str(odd.hint)[:40]}, so it was left out")
        elif not (method.name in _STOPS and method in stops) and not _is_life_cycle(driver, method):
            commands.append(_command(method))
    commands = list({command.name: command for command in commands}.values())
    draft = Draft(driver, commands, stops, unsure=unsure)
    _pair_up(draft)
    _hand_on(draft)
    find_read_backs(draft)
    for command in (command for command in commands if command.source.access == "call"):
        if command.consequence == "irreversible":
            command.unsure.append("nothing shows that it can be undone, so it needs approval")
        for sentence in _sentences(command.source.doc):
            if not _read_rule(draft, command, sentence) and _SOUNDS_LIKE_A_RULE.search(sentence):
                command.unsure.append(f"“{sentence}” reads like a rule, but was not understood")
        for message in command.source.errors:
            _read_states(draft, command, " ".join(message.split()))
    _track_outputs(draft)
    if not stops:
        draft.unsure.append("the driver has no stop, abort or halt. Write Adapter.stop")
    elif stops[0].name not in _STOPS or stops[1:]:
        draft.unsure.append(f"stop is taken to be {', '.join(stop.path for stop in stops)}")
    draft.unsure.append("its state is not read back from the device. Write Adapter.read")
    return draft


def _is_life_cycle(driver: DriverClass, method: Method) -> bool:
    """PyLabRobot's `stop` is a teardown, and the adapter calls `setup` itself."""
    own = {"pylabrobot": ("setup", "stop"), "pymeasure": ("shutdown",)}
    return method.name in own.get(driver.library or "", ())


def _stops(driver: DriverClass) -> list[Method]:
    calls = {
        method.name: method
        for method in driver.methods
        if method.access == "call" and all(each.default is not None for each in method.arguments)
    }
    aborts = [calls[n] for n in _STOPS if n in calls and not _is_life_cycle(driver, calls[n])]
    offs = [method for name, method in calls.items() if _SWITCHES_OFF.fullmatch(name)]
    switches = [
        method
        for method in driver.methods
        if method.access == "set"
        and method.arguments[0].hint == "bool"
        and _OUTPUT.fullmatch(method.path)
    ]
    return [*aborts[:1], *switches, *offs] or [calls[n] for n in ("shutdown",) if n in calls]


def _command(method: Method) -> Command:
    name = "_".join(re.findall(r"[A-Za-z0-9]+", method.name)) or "command"
    name = f"do_{name}" if name in _TAKEN or not name[0].isalpha() else name
    verb, unsure = (words_of(method.name) or [""])[0], list(method.oddities)
    consequence = (
        "information" if verb in _READS else "reversible" if verb in _SETS else "irreversible"
    )
    summary = next(_sentences(method.doc), name.replace("_", " ").capitalize())
    # An argument that JSON cannot give keeps the driver's own default.
    values = [read_value(each, method, unsure) for each in method.arguments if is_plain(each)]
    is_open = any(v.hint.startswith(("int", "float")) and None in (v.low, v.high) for v in values)
    if consequence == "reversible" and is_open:
        consequence = "irreversible"
        unsure.append("until its range is given, it needs approval")
    unit = stated_unit(method.path, method.doc, unsure) if consequence == "information" else ""
    return Command(method, name, f"{summary}.", consequence, values, unsure=unsure, unit=unit)


def _sentences(doc: str) -> Iterator[str]:
    """Those of its prose, without its lists of arguments and results."""
    prose = re.split(r"(?im)^\s*(?::param|(?:args|arguments|param\w*|returns?):?\s*$)", doc)[0]
    for sentence in re.split(r"(?<=[.!?])\s+|\n\s*\n|\n(?=\s*[A-Z])", prose):
        if sentence := " ".join(sentence.split()).rstrip("."):
            yield sentence[:300]


def _pair_up(draft: Draft) -> None:
    # Digits count, since they tell one channel from the next.
    words = {
        command.name: [word.lower() for word in re.findall(_WORD, command.source.name)]
        for command in draft.commands
    }
    for command in draft.commands:
        if command.source.access != "call" or command.consequence == "information":
            continue
        for verb, opposite, first, second in _PAIRS:
            if verb not in (own := words[command.name]):
                continue
            mirrored = [opposite if word == verb else word for word in own]
            other = next((c for c in draft.commands if words[c.name] == mirrored), command)
            if other is command or draft.region_of(command) or draft.region_of(other):
                continue
            noun = (
                "_".join(word for word in own if word not in (verb, "turn", "switch")) or "device"
            )
            noun = noun if noun[0].isalpha() else f"part_{noun}"
            noun += "_too" * sum(region.name.startswith(noun) for region in draft.regions)
            states = (f"{noun}_{first}", f"{noun}_{second}")
            states = (
                states[0] + "_now" * (states[0] in words),
                states[1] + "_now" * (states[1] in words),
            )
            events = {command.name: states[1], other.name: states[0]}
            draft.regions.append(Region(f"{noun}_region", states, events))
            draft.unsure.append(f"the {noun} is taken to start {first}")
            command.consequence = "irreversible" if verb == "start" else "reversible"
            other.consequence = "reversible"


def _track_outputs(draft: Draft) -> None:
    """Whatever stop switches off gets a state, so that a run does not leave it on unsaid."""
    stops = [c for c in draft.commands if c.source in draft.stops and not draft.region_of(c)]
    switches = [command for command in stops if command.source.access == "set"]
    pairs = [region for region in draft.regions if draft.is_stopped(region)]
    for switch in switches:
        noun = switch.name.removeprefix("set_")
        same = [region for region in pairs if region.name.removesuffix("_region") in noun]
        if len(switches) == len(same) == 1:
            same[0].switch = switch
        else:
            states = (f"{noun}_is_off", f"{noun}_is_on")
            draft.regions.append(Region(f"{noun}_switch", states, {}, switch))
    if any(_SWITCHES_OFF.fullmatch(command.source.name) for command in stops):
        # What switches this one on is not known, so anything that acts may.
        acts = [c for c in draft.commands if c.consequence != "information" and c not in stops]
        if events := {c.name: "perhaps_on" for c in acts if not draft.region_of(c)}:
            states = ("switched_off", "perhaps_on")
            draft.regions.append(Region("anything_on", states, events, is_anything=True))


def _hand_on(draft: Draft) -> None:
    for giver in draft.commands:
        for name in returned_names(giver.source):
            takers = [(c, v) for c in draft.commands for v in c.values if v.source.name == name]
            is_a_handle = {"id", "handle", "token"} & set(words_of(name))
            if is_a_handle and takers and all(taker is not giver for taker, _ in takers):
                giver.hands_on.append(name)
                giver.consequence = "reversible"
                for taker, value in takers:
                    value.handed_on = True
                    taker.unsure = [x for x in taker.unsure if not x.startswith(f"{value.name}:")]
                    draft.require(
                        taker, draft.state_after(giver), f"it takes {giver.name}'s {name}"
                    )


def _read_rule(draft: Draft, command: Command, sentence: str) -> bool:
    if _read_states(draft, command, sentence):
        return True
    if rule := _BEFORE.search(sentence):
        others = [other for other in draft.commands if other is not command]
        if not _EVERYTHING.search(rule[1]):
            others = _named(draft, command, rule[1])
        # "Call home before this" is about what comes first, not what comes after.
        if re.search(r"(?i)\b(?:this|it)\b", rule[1]):
            return _comes_after(draft, command, sentence[: rule.start(1)], sentence)
        for other in others:
            draft.require(other, draft.state_after(command), f"{command.name}: {sentence}")
        return bool(others)
    rule = _AFTER.search(sentence)
    return rule is not None and _comes_after(draft, command, rule[1] or rule[2], sentence)


def _comes_after(draft: Draft, command: Command, phrases: str, sentence: str) -> bool:
    earlier = _named(draft, command, phrases)
    for other in earlier:
        draft.require(command, draft.state_after(other), sentence)
    return bool(earlier)


def _read_states(draft: Draft, command: Command, text: str) -> bool:
    """As in "the lid must be closed", or "cannot be loaded when the lid is closed"."""
    understood, forbids = False, _FORBIDS.search(text)
    for said in _STATE.finditer(text):
        is_a_demand = said[2].lower().startswith("must")
        if not (is_a_demand or (forbids and said.start() >= forbids.end())):
            continue
        for region in draft.regions:
            if (state := f"{said[1]}_{said[3]}".lower()) in region.states:
                holds = is_a_demand != ("not" in said[2].lower())
                wanted = state if holds else region.states[state == region.states[0]]
                draft.require(command, wanted, text)
                understood = True
    return understood


def _named(draft: Draft, command: Command, phrases: str) -> list[Command]:
    """The command that each phrase of a list is nearest to. Its verb counts for most."""
    found = []
    for phrase in filter(str.strip, re.split(r",|\band\b|\bor\b", phrases)):
        said = {stem(word) for word in words_of(phrase)}
        scores = {
            other.name: len(said & {*stems})
            + 2 * (stems[0] in said)
            + 9 * (other.source.name in phrase)
            for other in draft.commands
            if other is not command
            and other.source.access == "call"
            and (stems := [stem(w) for w in words_of(other.source.name)])
        }
        best = max(scores.values(), default=0)
        nearest = [other for other in draft.commands if best and scores.get(other.name) == best]
        if len(nearest) == 1:
            found += nearest
        elif nearest:
            names = " or ".join(other.name for other in nearest)
            command.unsure.append(f"“{phrase.strip()}” could mean {names}, so it gates nothing")
    return found

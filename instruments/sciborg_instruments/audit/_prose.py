"""Binds each number of a sentence by the words around it, and then compares it."""

from __future__ import annotations

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._evidence import ALL, Quantity, shows
from sciborg_instruments.audit._names import Mention, union
from sciborg_instruments.audit._report import NO_FINDING, Status, Verdict
from sciborg_instruments.audit._sentence import AGAINST, Pair, Sentence, is_a_factor, is_in_points
from sciborg_instruments.audit._stated import ROUGHLY, Stated, mix_up

_SETTING_BEFORE = re.compile(
    r"(?i)(?:\b(?:learning.rates?|lr|batch|size|dropout|decay|momentum|temperature|threshold|"
    r"weight(?:ed|ing)?s?|coefficient|epsilon|alpha|beta\d?|lambda|gamma|factor|probability|split|"
    r"warm-?up|clip\w*|set to|we (?:set|use|train)|hyper-?param\w*|fraction|dimension\w*|"
    r"train(?:ed|ing)? (?:\w+ ){0,3}for|maximum of|total of|(?:steps|time|epochs) (?:\w+ )?to \w+|"
    r"first|last|modulo)\b\W*(?:\w+\W+){0,2}|\bevery |[αβγδελτ]\w* ?= ?\(?)$"
)
_SETTING_AFTER = re.compile(
    r"(?i)\W?(?:\w+ )?(?:confidence|threshold|probability|chance|of the|samples|layers|heads|"
    r"dimension|parameters|points|examples|seeds|warm)"
)
_IN_SECONDS = {"ms": 1000.0, "min": 1 / 60, "h": 1 / 3600}
_TIME_UNITS = [
    ("ms|milliseconds?", 0.001),
    ("s|secs?|seconds?", 1.0),
    ("minutes?", 60.0),
    ("h|hours?", 3600.0),
]
_OF_EVERY_ROW = re.compile(r"(?i)[^,;(]{0,40}\b(?:on|in|for) (?:all|every|each)\b")
_NO_RESULT = re.compile(r"(?i)\b(?:targets?|theoretical\w*|hypothetical\w*|would|chance level)\b")
_ADJACENT = 30
_FEW = 4
_MOST_PAIRS = 20_000


def value_verdict(sentence: Sentence, stated: Stated) -> Verdict:
    """Of a number that is given as a result, or may be one."""
    names, number = sentence.names, stated.number
    near = sentence.metric_near(number.start, number.end, _ADJACENT)
    metrics = sentence.topic | _partners_metrics(sentence, stated)
    metrics = metrics or _unnamed_metrics(sentence, stated)
    pool = [q for metric in sorted(metrics) for q in names.by_metric[metric]]
    _choose_scale(sentence, stated, pool)
    own = [q for q in stated.matches if q.metric in metrics]
    is_a_setting = _SETTING_BEFORE.search(stated.before[-60:]) or _SETTING_AFTER.match(stated.after)
    if sentence.is_an_amount(stated):
        return _amount(sentence, stated, metrics, own if near else [])
    if sentence.is_a_count(stated):
        return Verdict("unbound", "it reads as a count")
    if own and (stated.digits > 2 or (stated.digits == 2 and not is_a_setting)):
        return _of_whom(sentence, stated, own, pool)
    if is_a_setting or (stated.digits < 2 and not stated.is_rough):
        return Verdict("unbound", "it reads as a setting, or has too few digits to tell")
    fitting = sentence.candidates(metrics)
    owners = union(mention for mention, _ in _owners(sentence, stated))
    # Among many values, one is near any number.
    close = [q for q in fitting if names.fits(q, owners)] if stated.is_rough else fitting
    close = close * (not stated.is_rough or bool(near) or len(close) <= _FEW)
    if verdict := stated.nearly(close) or _worked_out(sentence, stated, fitting):
        return verdict
    is_ours = sentence.is_of_this_work and not _NO_RESULT.search(stated.before + stated.after[:20])
    for quantity in fitting if is_ours and stated.digits > 1 else ():
        is_turned = (
            near
            and sentence.is_named_in_full(near, quantity.metric)
            and quantity.gives(number, -stated.scale)
        )
        if is_turned and not sentence.word_for(stated):
            return Verdict("wrong_direction", str(quantity), quantity.file)
    in_range = [q for q in fitting if _is_in_range(stated, q)]
    meant = _likeliest(sentence, stated, in_range or fitting, near)
    if stated.matches and stated.digits > 2:
        found = stated.matches[0]
        if near and meant and is_ours and in_range and sentence.is_tied(stated, meant.metric):
            return Verdict(mix_up(found, meant), f"it is {found.name}, but {meant}", found.file)
        if stated.digits > 3 or stated.step < 1:
            # Only its value binds it, which is enough to confirm a long one, but contradicts none.
            theirs = [q for match in stated.matches[:1] for q in names.by_metric[match.metric]]
            verdict = _of_whom(sentence, stated, stated.matches, theirs)
            if verdict.status not in NO_FINDING:
                return replace(verdict, status="lead") if stated.digits < 4 else verdict
            if stated.digits > 3 or any(owners.intersection(q.labels) for q in stated.sources):
                return verdict
            stated.sources = []
            return Verdict(
                "unbound", f"nothing but its value says that it is this: {found}", found.file
            )
    is_precise = stated.digits > 2 and (
        stated.step < 1 or bool(near) or _partner(sentence, stated) is not None
    )
    # One end of a change that is confirmed shows what the other end is.
    partner = _partner(sentence, stated)
    is_paired = bool(
        partner
        and meant
        and stated.step < 1
        and any(q.metric == meant.metric for q in partner.sources)
    )
    if meant and (in_range or (near and stated.step < 1 and stated.digits > 2)):
        is_firm = (
            is_ours
            and (is_paired or _is_said_of(sentence, stated, meant))
            and not stated.is_rough
            and (is_precise or is_paired or bool(near and in_range and stated.step < 1))
        )
        detail = f"it is no {meant.metric} of what the sentence names. The nearest: {meant}"
        if is_firm or stated.step < 1 or near:
            return Verdict("no_source" if is_firm else "lead", detail, meant.file)
    if stated.step < 1 and stated.digits > 2 and sentence.labels:
        return Verdict("lead", "it is in no result file")
    return Verdict("unbound", "the sentence names no metric that it could be")


def _is_said_of(sentence: Sentence, stated: Stated, meant: Quantity) -> bool:
    """Whether the words tie it to that metric, and it does not just share a paragraph with it."""
    partner = _partner(sentence, stated)
    if partner and partner.digits > 2 and sentence.names.is_reported(meant.metric):
        theirs = sentence.names.evidence.matching(partner.number, stated.scale)
        if any(quantity.metric == meant.metric for quantity in theirs):
            return True
    return sentence.is_tied(stated, meant.metric)


def _amount(
    sentence: Sentence, stated: Stated, metrics: frozenset[str], own: list[Quantity]
) -> Verdict:
    """A difference, which is never held against a level."""
    shown, pairs = stated.number.value, sentence.pairs_beside(stated)
    for pair in pairs:
        a, b = pair.old.number.value, pair.new.number.value
        slack = (stated.step + pair.old.step + pair.new.step) / 2
        sizes = [abs(b - a), *[abs(b - a) * 100] * (stated.is_percent or is_in_points(stated))]
        sizes += [abs(b / a - 1) * 100] if stated.is_percent and a else []
        fits = any(abs(size - abs(shown)) <= slack for size in sizes)
        gap = sentence.text[min(pair.end, stated.number.end) : max(pair.start, stated.number.start)]
        is_beside = re.fullmatch(r"(?: \w+)?(?: ?\(|, )(?:from |\+)?", gap) and not stated.is_rough
        detail = f"from {a:g} to {b:g} is {b - a:+.3g}"
        if fits and (stated.is_signed or shown < 0) and shown * (b - a) < 0 and is_beside:
            return Verdict("wrong_direction", detail)
        if fits:
            stated.between = a, b
            return Verdict(
                "confirmed" if pair.old.sources and pair.new.sources else "unbound", detail
            )
        if is_beside and len(pairs) == 1 and stated.digits > 1:
            return Verdict("wrong_arithmetic", detail)
    if is_in_points(stated) and all(abs(q.value) <= 1 for q in sentence.candidates(metrics)):
        stated.scale = 100
    if stated.digits > 1 and (found := _worked_out(sentence, stated, sentence.candidates(metrics))):
        return found
    named = union(sentence.labels)
    stored = [q for q in stated.matches if _wording.is_a_change(q.metric) or q in own]
    stored = [q for q in stored if sentence.names.fits(q, named)]
    if stored and (stated.digits > 2 or (stated.digits == 2 and (named or own))):
        return stated.confirmed_as(stored)
    is_a_lead = stated.digits > 1 and sentence.candidates(metrics)
    return Verdict("lead" if is_a_lead else "unbound", "it is no difference that the files give")


def share_verdict(earlier: Stated, stated: Stated) -> Verdict | None:
    """Of a difference that is given again as a percentage: "by 148.8 (38%)"."""
    gap = stated.before[earlier.number.end :]
    if not (earlier.between and stated.is_percent and re.fullmatch(r"(?: \w+)? \([≈~+]?", gap)):
        return None
    old, new = earlier.between
    if earlier.is_percent or not old:
        return None
    share, slack = abs(new / old - 1) * 100, stated.step * (1 + stated.is_rough)
    is_right = abs(share - abs(stated.number.value)) <= slack
    detail = f"from {old:g} to {new:g} is {share:.3g}%"
    return Verdict("confirmed" if is_right else "wrong_arithmetic", detail)


def _partner(sentence: Sentence, stated: Stated) -> Stated | None:
    for pair in sentence.pairs:
        if stated in (pair.old, pair.new):
            return pair.old if stated is pair.new else pair.new
    return None


def _partners_metrics(sentence: Sentence, stated: Stated) -> frozenset[str]:
    """What it is set against shows what it measures, where no word does."""
    if (partner := _partner(sentence, stated)) is None or partner.digits < 3:
        return frozenset()
    return frozenset(q.metric for q in sentence.names.evidence.matching(partner.number))


def _unnamed_metrics(sentence: Sentence, stated: Stated) -> frozenset[str]:
    """In "it reaches 84.1% on birds", the metric is one that the tables give."""
    is_achieved = re.search(
        r"(?i)\b(?:reach|achiev|attain|obtain|scor|get)\w* (?:only )?$", stated.before
    )
    is_bare = stated.number.unit in ("", "%") and re.match(
        r" (?:on|for|at|in|with)\b| ?[,(]|$", stated.after
    )
    if is_achieved and is_bare and sentence.labels and stated.digits > 2:
        return frozenset(sentence.names.tabled.intersection(sentence.names.by_metric))
    return frozenset()


def _is_in_range(stated: Stated, quantity: Quantity) -> bool:
    value, shown = quantity.value * stated.scale, stated.number.value
    return value * shown > 0 and 0.4 <= shown / value <= 2.5


def _seconds_in(unit: str) -> float:
    """0, for what is no unit of time."""
    return next((size for name, size in _TIME_UNITS if re.fullmatch(name, unit.lower())), 0)


def _choose_scale(sentence: Sentence, stated: Stated, pool: Sequence[Quantity]) -> None:
    unit = re.match(r"(?i)ms\b|millis|min|h", stated.number.unit)
    scales: list[float] = [100, 1] if stated.is_percent else [1]
    kept_in = {_seconds_in(re.split(r"[\W_]+", q.metric.rstrip(")]"))[-1]) for q in pool}
    if (stated_in := _seconds_in(stated.number.unit)) and len(kept_in) == 1 and all(kept_in):
        scales = [min(kept_in) / stated_in]
    elif unit:
        scales = [_IN_SECONDS.get(unit[0].lower(), 1000.0), 1]
    elif stated.number.unit in ("s", "seconds"):
        scales.append(0.001)
    elif (
        pool
        and all(abs(q.value) <= 1 for q in pool)
        and 2.5 < stated.number.value <= 100
        and stated.step < 1
    ):
        scales = [100]

    def merit(scale: float) -> tuple[bool, bool]:
        stated.scale = scale
        return any(q.gives(stated.number, scale) for q in pool), any(
            _is_in_range(stated, q) for q in pool
        )

    stated.scale = max(scales, key=merit)
    found = sentence.names.evidence.matching(stated.number, stated.scale)
    stated.matches = [q for q in found if ALL not in q.labels] or found * sentence.is_averaged


def _owners(sentence: Sentence, stated: Stated) -> Iterator[tuple[Mention, bool]]:
    """The labels that a number is said to be of, and whether the words leave no doubt of each."""
    names, attached = sentence.names, sentence.attached(stated)
    if attached:
        yield attached, True
    for mention in sentence.labels:
        rivals = names.rivals(min(mention.names))
        alike = [m for m in sentence.labels if min(m.names) in rivals]
        if attached in alike or mention is not alike[0]:
            continue
        together = Mention(
            mention.start, mention.end, union(alike), any(m.is_learned for m in alike)
        )
        if not names.is_a_run(min(mention.names)):
            yield (
                together,
                all(sentence.attached(other) not in alike for other in sentence.numbers)
                or len(alike) > 1,
            )
        elif len(sentence.values) == 1 and not re.search(
            rf"(?i)(?:{AGAINST}|over|from|of) [^,;]{{0,25}}$", sentence.text[: mention.start]
        ):
            yield together, mention.end <= stated.number.start and not sentence.words_of_change


def _of_whom(
    sentence: Sentence, stated: Stated, own: list[Quantity], pool: list[Quantity]
) -> Verdict:
    """It is the metric named. Is it of the run and the data set named?"""
    names = sentence.names
    for mention, is_sure in _owners(sentence, stated):
        if fitting := [q for q in own if names.fits(q, mention.names)]:
            own = fitting
            continue
        theirs = [q for q in pool if q.metric == own[0].metric and names.fits(q, mention.names)]
        theirs = [q for q in theirs if mention.names.intersection(q.labels)]
        # In "ours goes from A to B", A is what ours is set against.
        partner = _partner(sentence, stated)
        is_the_old = any(pair.old is stated for pair in sentence.pairs)
        if partner and is_the_old and mention != sentence.attached(stated):
            place = set(own[0].labels).intersection(names.rivals(min(mention.names)))
            if not any(
                q.gives(partner.number, stated.scale) and place <= set(q.labels) for q in pool
            ):
                continue
        if note := stated.nearly(theirs):
            return note
        if theirs:
            meant = max(theirs, key=lambda q: len(set(q.labels) & set(own[0].labels)))
            # A paper may give one name to several of its runs, but not another row's name.
            is_named = any(
                set(own[0].labels) & labels and len(labels) == 1
                for labels in names.learned.values()
            )
            is_firm = is_sure and (not mention.is_learned or is_named) and not stated.is_rough
            is_firm &= names.is_reported(meant.metric) and (stated.digits > 2 or stated.step < 1)
            is_firm &= sentence.is_one_clause(mention.start, stated.number.start)
            is_firm &= (
                stated.digits > 3 or _is_said_of(sentence, stated, meant) or not sentence.metrics
            )
            is_firm &= not _NO_RESULT.search(stated.before + stated.after[:20])
            return Verdict(
                mix_up(own[0], meant) if is_firm else "lead",
                f"it is {own[0].name}, but {meant}",
                own[0].file,
            )
    near = sentence.metric_near(stated.number.start, stated.number.end, 8)
    if near and stated.digits > 2 and not any(q.metric in near.names for q in own):
        named = _likeliest(sentence, stated, sentence.candidates(near.names), near)
        if named and "respectively" not in sentence.text:
            # A table's heading, directly before the number, leaves no doubt.
            joint = sentence.text[near.end : stated.number.start]
            is_firm = bool(named.stored_as and re.fullmatch(r" \(| of |: | = ", joint))
            status: Status = mix_up(own[0], named) if is_firm else "lead"
            return Verdict(status, f"it is {own[0].name}, but {named}", own[0].file)
    is_of_one = len(own) == 1 and len(own[0].labels) > 1 and ALL not in own[0].labels
    if is_of_one and _OF_EVERY_ROW.match(stated.after) and not sentence.attached(stated):
        return Verdict(
            "lead", f"it is said of all, but is only known of one: {own[0]}", own[0].file
        )
    return stated.confirmed_as(own)


def _likeliest(
    sentence: Sentence, stated: Stated, quantities: Sequence[Quantity], near: Mention | None
) -> Quantity | None:
    owners = union(mention for mention, _ in _owners(sentence, stated))

    def distance(quantity: Quantity) -> tuple[bool, bool, float]:
        is_another = bool(near and quantity.metric not in near.names)
        gap = abs(quantity.value * stated.scale - stated.number.value)
        return is_another, not sentence.names.fits(quantity, owners), gap

    return min(quantities, key=distance, default=None)


def _contrasts(
    sentence: Sentence, quantities: Sequence[Quantity]
) -> Iterator[tuple[Quantity, Quantity]]:
    """Each new result and an old one that a sentence could be comparing."""
    names, runs = (
        sentence.names,
        [m for m in sentence.labels if sentence.names.is_a_run(min(m.names))],
    )
    # Unless it names two other runs, a change is from the baseline.
    others = union(m for m in runs if len(m.names) == 1) - names.baselines
    for new in quantities:
        # In "A differs from B by -2", B is never the new one.
        if (
            any(
                m.names & set(new.labels) and sentence.is_an_object(m.start)
                for m in runs
                if len(m.names) == 1
            )
            and not names.baselines
        ):
            continue
        for label in new.labels:
            if names.baselines and not names.is_a_run(label):
                continue
            olds = (names.baselines | others) if names.baselines else names.rivals(label)
            if label not in names.baselines or others:
                found = (
                    names.with_label(new, old) for old in sorted(olds) if old in names.rivals(label)
                )
                yield from ((new, old) for old in found if old)


def _between(
    sentence: Sentence, quantities: Sequence[Quantity], sides: tuple[str, str]
) -> list[tuple[Quantity, Quantity]]:
    found = (
        (q, sentence.names.with_label(q, sides[1])) for q in quantities if sides[0] in q.labels
    )
    return [(new, old) for new, old in found if old]


def _worked_out(
    sentence: Sentence, stated: Stated, quantities: Sequence[Quantity]
) -> Verdict | None:
    """A difference, a spread or a single run's value, where the words say that it is one."""
    number, text = stated.number, sentence.text
    word = sentence.word_for(stated)
    if (
        word
        and (sides := sentence.named_sides(word))
        and (pairs := _between(sentence, quantities, sides))
    ):
        for new, old in pairs:
            if abs(abs(new.value - old.value) * stated.scale - abs(number.value)) <= stated.step:
                stated.between = old.value, new.value
                is_turned = sentence.sign_of(word, new.metric) * (new.value - old.value) < 0
                return Verdict(
                    "wrong_direction" if is_turned else "confirmed", f"{new}, and {old}", new.file
                )
        if stated.digits > 1 and not stated.is_rough and word.start() >= number.end:
            return Verdict("wrong_arithmetic", "{}, and {}".format(*pairs[0]), pairs[0][0].file)
    elif re.search(r"(?i)differ|gap|margin|delta|Δ", text) or word or sentence.is_an_amount(stated):
        turned = None
        for new, old in itertools.islice(_contrasts(sentence, quantities), _MOST_PAIRS):
            if abs(abs(new.value - old.value) * stated.scale - abs(number.value)) <= stated.step:
                sign = sentence.sign_of(word, new.metric) if word else number.value
                is_a_size = not word and number.text[0].isdigit() and re.search("gap|margin", text)
                if is_a_size or sign * (new.value - old.value) >= 0:
                    stated.between = old.value, new.value
                    return Verdict("confirmed", f"{new}, and {old}", new.file)
                turned = Verdict(
                    "lead", f"its size fits, but not its sign: {new}, and {old}", new.file
                )
        if turned:
            return turned
    for quantity in quantities:
        spreads = (
            quantity.spreads.values()
            if re.search(r"(?i)deviation|standard error|std|variance", text)
            else ()
        )
        is_single = re.search(
            r"(?i)seed|rang|between|single|peak|as (?:high|low) as|epoch|initial|median", text
        )
        samples = (
            [*quantity.samples[:1000], *[statistics.median(quantity.samples or [0])]]
            if is_single and len(quantity.samples) <= 200
            else ()
        )
        if any(shows(number, value * stated.scale) for value in (*spreads, *samples)):
            return Verdict(
                "note", f"it is a spread or a single value of {quantity.name}", quantity.file
            )
    return None


def pair_of(sentence: Sentence, change: Stated) -> Pair | None:
    """The two values that a percentage is the change between, if the sentence gives them."""
    if len(sentence.pairs) == len(sentence.changes):
        pair = sentence.pairs[list(sentence.changes).index(change)]
        return pair if pair in sentence.pairs_beside(change) else None

    def distance(stated: Stated, pair: Pair) -> int:
        return min(abs(pair.start - stated.number.end), abs(stated.number.start - pair.end))

    own = [
        p
        for p in sentence.pairs_beside(change)
        if min(sentence.changes, key=lambda s: distance(s, p)) is change
    ]
    return min(own, key=lambda pair: distance(change, pair), default=None)


def metric_of(sentence: Sentence, pair: Pair) -> str:
    near = sentence.metric_near(pair.start, pair.end)
    known = [q.metric for q in (*pair.new.sources, *pair.old.sources)]
    named = sorted(near.names if near else sentence.topic)
    agreed = len({_wording.better_when(metric) for metric in named}) == 1
    return known[0] if known else named[0] if agreed else ""


def change_verdict(sentence: Sentence, stated: Stated) -> Verdict:
    """Of a percentage or a factor that gives the size of a change."""
    word = sentence.changes[stated]
    if (pair := pair_of(sentence, stated)) is None:
        moved = (m for m in sentence.metrics if word.end() <= m.start < stated.number.start)
        near = next(moved, None) or sentence.metric_near(
            word.start(), max(word.end(), stated.number.end)
        )
        verdict = _implied_change(sentence, stated, word, near)
        if (
            near
            and verdict.status != "confirmed"
            and re.match(r" (?:this|it|them)\b", sentence.text[word.end() :])
        ):
            return _implied_change(sentence, stated, word, None)
        return verdict
    (a, b), shown = (pair.old.number.value, pair.new.number.value), abs(stated.number.value)
    ends = [
        (a + i * pair.old.step / 2, b + j * pair.new.step / 2) for i in (-1, 1) for j in (-1, 1)
    ]
    readings = zip(
        *(
            _sizes(stated, old, new, points=pair.new.is_percent or "point" in stated.after[:20])
            for old, new in ends
        ),
        strict=True,
    )
    slack = max(stated.step, shown * ROUGHLY * stated.is_rough)
    detail = f"from {a:g} to {b:g} is {(b - a) / abs(a) * 100:+.3g}%" if a else f"from 0 to {b:g}"
    file = pair.new.sources[0].file if pair.new.sources else ""
    if sentence.sign_of(word, metric_of(sentence, pair)) * pair.moved < 0:
        return Verdict("wrong_direction", f'it says "{word[0]}", but {detail}', file)
    if not any(min(sizes) - slack < shown < max(sizes) + slack for sizes in readings):
        return Verdict("wrong_arithmetic", detail, file)
    return Verdict("confirmed", detail, file)


def _sizes(stated: Stated, old: float, new: float, *, points: bool) -> list[float]:
    """Each thing that the size of a change may mean."""
    if not old or not new:
        return [0.0] * (1 if is_a_factor(stated) else 1 + 2 * points)
    if is_a_factor(stated):
        return [max(abs(new / old), abs(old / new))]
    return [abs(new / old - 1) * 100, *([abs(new - old), abs(new - old) * 100] * points)]


def _mean_sizes(stated: Stated, group: Sequence[tuple[Quantity, Quantity]]) -> Iterator[float]:
    """From the files' values, and from the rounded ones that a writer may have used."""
    first = group[0][0]
    points = abs(first.value) <= 100 and _wording.better_when(first.metric) > 0
    for values in (
        [(old.value, new.value) for new, old in group],
        [(old.as_printed or old.value, new.as_printed or new.value) for new, old in group],
    ):
        sizes = (_sizes(stated, old, new, points=points) for old, new in values)
        yield from map(statistics.fmean, zip(*sizes, strict=True))


def _implied_change(
    sentence: Sentence, stated: Stated, word: re.Match[str], near: Mention | None
) -> Verdict:
    """Against the files. `near` is the metric that it is taken to be of, or else any that is named."""
    names, attached = sentence.names, sentence.attached(stated)
    metrics = sentence.topic if not near else near.names
    if re.match("(?i)fast|slow|speed|accel", word[0]):
        metrics = _wording.of_speed(metrics if near else ()) or _wording.of_speed(names.by_metric)
    sides = sentence.named_sides(word)
    is_a_setting = attached and not (
        names.is_a_run(min(attached.names)) or attached.names & set(sides or ())
    )
    quantities = [
        q
        for q in sentence.candidates(metrics)
        if not (attached and is_a_setting) or names.fits(q, attached.names)
    ]
    is_a_mean = bool(re.search(r"(?i)average|mean", stated.before[-25:] + stated.after[:25]))
    is_particular = any(
        not (names.is_a_run(min(m.names)) or m.names & set(sides or ())) for m in sentence.labels
    )
    contrasts = _contrasts(sentence, quantities)
    if sides:
        contrasts = iter(_between(sentence, quantities, sides))
    elif subject := None if names.baselines else sentence.sides(word)[0]:
        contrasts = (
            (new, old)
            for new, old in contrasts
            if subject.names & (set(new.labels) - set(old.labels))
        )
    groups: dict[tuple[object, ...], list[tuple[Quantity, Quantity]]] = defaultdict(list)
    for new, old in itertools.islice(contrasts, _MOST_PAIRS):
        if (
            (is_a_mean or not is_particular)
            if ALL in new.labels
            else not is_a_mean or is_particular
        ):
            groups[new, old].append((new, old))
        if sentence.is_averaged and ALL not in new.labels and (is_a_mean or not is_particular):
            groups[frozenset(new.labels) ^ frozenset(old.labels), new.metric].append((new, old))
    if stated.is_rough and len(groups) > 2 * _FEW:
        return Verdict("unbound", "it is rough, and could be of too many pairs of results")
    shown, turned = abs(stated.number.value), None
    slack = max(shown * ROUGHLY * stated.is_rough, stated.step)
    for group in groups.values():
        if any(abs(size - shown) < slack for size in _mean_sizes(stated, group)):
            (new, old), moved = group[0], sum(n.value - o.value for n, o in group)
            detail = f"{old}, and {new}" + f", and likewise over {len(group)} results" * (
                len(group) > 1
            )
            if not (names.baselines or sides or sentence.sides(word)[0]):
                return Verdict(
                    "unbound", f"its size fits, but it does not say whose it is: {detail}"
                )
            if sentence.sign_of(word, new.metric) * moved >= 0:
                if len(group) == 1 and not attached and _OF_EVERY_ROW.match(stated.after):
                    return Verdict("lead", f"it is said of all, but is only known of one: {detail}")
                return Verdict("confirmed", detail, new.file)
            turned = Verdict("wrong_direction", f'it says "{word[0]}", but {detail}', new.file)
    if turned:
        return turned
    if not groups:
        return Verdict("unbound", "it does not say what it compares")
    is_firm = not stated.is_rough and stated.digits > 1 and sentence.is_of_this_work
    is_firm &= any(map(names.is_reported, metrics)) and not re.search(r"\d%?[–-]$", stated.before)
    is_firm &= not near or any(sentence.is_named_in_full(near, metric) for metric in metrics)
    is_firm &= bool(sentence.metrics or sentence.passage.lead_in or metrics != sentence.topic)
    detail = (
        f"no two results of {' or '.join(sorted(metrics))} that it could mean differ by that much"
    )
    return Verdict(
        "wrong_arithmetic" if is_firm else "lead",
        detail,
    )

"""Holds each word of comparison against the numbers beside it, or else against the files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._evidence import Quantity
from sciborg_instruments.audit._names import Mention, union
from sciborg_instruments.audit._prose import metric_of, pair_of
from sciborg_instruments.audit._report import Verdict
from sciborg_instruments.audit._sentence import AGAINST, Pair, Sentence

_UNSURE = re.compile(
    r"(?i)\b(?:may|might|could|would|can|should|will|if|whether|hypothes\w+|expect\w*|aim\w*|"
    r"potential\w*|future|typically|often|designed|indicat(?:es?|ing) (?:better|worse)|goal)\b"
)
_QUALIFIED = re.compile(r"(?i)\b(?:not|no|never)\b[^,;]{0,30}$|\b(?:second|third|next)[ -]$")
_PARTLY = re.compile(r"(?i)\b(?:some|certain|several|sometimes|occasional\w*|mixed)\b")
_EXTREME = re.compile(
    r"(?i)\b(?:(?P<up>highest|largest|longest)|(?P<down>lowest|smallest|shortest|fewest)"
    r"|(?P<better>fastest|best)|(?P<worse>slowest|worst))\b"
)
_TRANSITIVE = re.compile(r"(?i)outperform|underperform|surpass|beat|exceed")
_OURS = re.compile(r"(?i)\b(?:ours?|we|proposed|this)\b")
_FEW = 0.2


def comparisons(sentence: Sentence) -> Iterator[tuple[re.Match[str], Verdict]]:
    """Those that give their size are checked with it, and are not among these."""
    done = {word.start() for word in sentence.changes.values()}
    sized = [pair_of(sentence, change) for change in sentence.changes]
    for pair in (pair for pair in sentence.pairs if pair not in sized):
        if (word := _word_of(sentence, pair)) and word.start() not in done:
            done.add(word.start())
            # The numbers may agree with the word, and be given for the wrong sides.
            named = sentence.named_sides(word) and _against_the_files(sentence, word)
            if named and named.status == "wrong_direction":
                yield word, named
            elif sign := sentence.sign_of(word, metric_of(sentence, pair)) * pair.moved:
                is_bound = pair.old.sources or pair.new.sources
                detail = f"it goes from {pair.old.number.text} to {pair.new.number.text}"
                yield (
                    word,
                    Verdict(
                        "confirmed" if sign > 0 else "wrong_direction" if is_bound else "lead",
                        detail,
                    ),
                )
    if not sentence.is_of_this_work:
        return
    for word in (*sentence.words_of_change, *_EXTREME.finditer(sentence.text)):
        is_asserted = not _UNSURE.search(sentence.text[: word.end() + 12])
        is_asserted &= not _QUALIFIED.search(sentence.text[: word.start()])
        if (
            is_asserted
            and word.start() not in done
            and (verdict := _against_the_files(sentence, word))
        ):
            yield word, verdict


def _word_of(sentence: Sentence, pair: Pair) -> re.Match[str] | None:
    """The word between the two values, or else the last before them, or the first after."""
    words = sentence.words_of_change
    before = [word for word in words if word.end() <= pair.end]
    if before and not re.search(
        r";|\b(?:but|while|whereas|although)\b", sentence.text[before[-1].end() : pair.start]
    ):
        word, metric = before[-1], metric_of(sentence, pair)
        own = sentence.metric_near(word.start(), word.end(), 0)
        # A word that has a metric of its own says nothing of another.
        return None if own and metric not in own.names else word
    after = [
        w
        for w in words
        if re.fullmatch(
            r"(?i)[^,;]{0,30}, (?:an?|which is) (?:\w+ ){0,2}", sentence.text[pair.end : w.start()]
        )
    ]
    return after[0] if after else None


def _metrics_of(sentence: Sentence, word: re.Match[str]) -> frozenset[str]:
    text, names = sentence.text, sentence.names
    for mention in sentence.metrics:
        follows = mention.start >= word.end() and re.fullmatch(
            r"(?i) (?:(?:in|of|the|a|an|final|average|overall|best|total|both) )*(?:train\w* (?:and )?)?",
            text[word.end() : mention.start],
        )
        precedes = mention.end <= word.start() and re.fullmatch(
            r"(?i)(?: (?:is|are|was|were|also|values?|\w+ly))* ", text[mention.end : word.start()]
        )
        if follows or precedes:
            return mention.names
    noun = text[word.end() : word.end() + 40]
    if re.match("(?i)fast|slow|speed|accel", word[0]) or re.match(r"(?i)(?: in)? converge", noun):
        timed = _wording.of_speed(names.by_metric)
        if re.search(r"(?i)converg|learn", text):
            timed = frozenset(
                m for m in timed if _wording.stems(m) & _wording.stems("steps epochs")
            )
        return timed & union(sentence.metrics) or timed
    if word.lastgroup in ("better", "worse") and (
        _TRANSITIVE.match(word[0]) or re.match(r"(?i) than|(?: in)?(?: \w+)? performance", noun)
    ):
        measured = frozenset(m for m in names.by_metric if _wording.is_measured(m))
        return union(sentence.metrics) or measured - _wording.of_speed(measured)
    return frozenset()


def _against_the_files(sentence: Sentence, word: re.Match[str]) -> Verdict | None:
    names, is_extreme = sentence.names, word.re is _EXTREME
    if not (metrics := _metrics_of(sentence, word)):
        return None
    if is_extreme and any(word[0].lower() in metric.lower() for metric in metrics):
        return None
    subject, other = sentence.sides(word)
    quoted = [q for stated in sentence.values for q in stated.sources[:1] if q.metric in metrics]
    quoted = [q for q in quoted if not set(q.labels) & (other.names if other else names.baselines)]
    if subject or not quoted:
        is_about_results = (
            other
            or _OURS.search(sentence.text)
            or re.search(r"(?i)result|conclu|discuss", sentence.passage.section)
        )
        ours = names.ours or names.others(min(names.baselines, default=""))
        runs = (
            subject.names
            if subject
            else ours
            if is_about_results and not is_extreme
            else frozenset()
        )
        quoted = [q for q in sentence.candidates(metrics) if runs & set(q.labels)]
    if (
        other is None
        and not is_extreme
        and re.search(f"(?i){AGAINST}", sentence.text[word.end() :])
    ):
        return None  # it is compared with something that no file is known to be
    readings = [
        (new, old)
        for new in quoted
        for label in sorted(_rivals(sentence, new, subject, other, is_extreme))
        if (old := names.with_label(new, label)) and sentence.sign_of(word, new.metric)
    ]
    return (
        _weighed(sentence, word, readings, is_named=bool(subject or other))
        if readings
        else Verdict("unbound", "what it compares is not clear")
    )


def _rivals(
    sentence: Sentence,
    new: Quantity,
    subject: Mention | None,
    other: Mention | None,
    is_extreme: bool,
) -> frozenset[str]:
    names = sentence.names
    if is_extreme:
        runs = [label for label in new.labels if names.is_a_run(label)]
        own = runs or sorted(subject.names if subject else ())
        return frozenset(rival for label in own for rival in names.rivals(label))
    return other.names if other else frozenset(names.baselines)


def _weighed(
    sentence: Sentence,
    word: re.Match[str],
    readings: Sequence[tuple[Quantity, Quantity]],
    *,
    is_named: bool,
) -> Verdict:
    """A sentence is seldom exact about what it compares, so it is wrong only if nearly every reading is."""
    holding = [
        (new, old)
        for new, old in readings
        if sentence.sign_of(word, new.metric) * (new.value - old.value) > 0
    ]
    failing = [
        (new, old)
        for new, old in readings
        if sentence.sign_of(word, new.metric) * (new.value - old.value) < 0
    ]
    share = len(holding) / (len(holding) + len(failing)) if failing else 1
    if not holding and not failing:
        return Verdict("lead", f"they are equal: {readings[0][0]}, and {readings[0][1]}")
    # To be the best, one of them has to beat every rival.
    is_extreme, beaten = word.re is _EXTREME, {new for new, _ in failing}
    holds = any(new not in beaten for new, _ in holding) if is_extreme else share >= 0.5
    new, old = (holding if holds else failing)[0]
    detail = f"{new}, and {old}" + f". It holds in {len(holding)} of {len(readings)} readings" * (
        len(readings) > 1
    )
    if holds:
        return Verdict("confirmed", detail, new.file)
    is_firm = share == 0 or (
        share <= (0.5 if is_extreme else _FEW) and is_named and not _PARTLY.search(sentence.text)
    )
    # With nothing named to compare with, it may be another variant and not the baseline.
    is_firm &= is_extreme or bool(
        re.search(
            rf"(?i){AGAINST}|baseline|perform|\bours?\b", sentence.text.replace("performance", "")
        )
    )
    return Verdict("wrong_direction" if is_firm else "lead", detail, new.file)

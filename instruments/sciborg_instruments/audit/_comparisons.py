"""Gives each comparison a verdict: by the numbers beside it, by the files, or as not checked."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sciborg_instruments.audit._assertion import EXTREME, Assertion
from sciborg_instruments.audit._prose import metric_of
from sciborg_instruments.audit._report import Verdict
from sciborg_instruments.audit._rows import against_the_files
from sciborg_instruments.audit._sentence import AGAINST, Pair, Sentence

Judged = tuple[re.Match[str], Verdict]
_UNSURE = re.compile(
    r"(?i)\b(?:may|might|could|would|can|should|will|if|whether|hypothes\w+|expect\w*|aim\w*|"
    r"potential\w*|future|typically|often|designed|indicat(?:es?|ing) (?:better|worse)|goal)\b"
)
_NARROWED = re.compile(r"(?i)\b(?:rarely|seldom|hardly|scarcely|(?<!not )only (?:on|in|for|at))\b")
# In "needs no tuning to beat it", the denial is of something else.
_LOOSELY_DENIED = re.compile(r"(?i)\b(?:no|without) (?:[\w-]+ ){2,}$")
_SWEEPING = re.compile(
    r"(?i)\b(?:all|every\w*|always|never|consistently|first|top|state.of.the.art|(?:the )?same holds)\b"
)
_RANKED = re.compile(r"(?i)\b(?:second|third|next|its|their|of the|among the|at)[ -]$")
_MARKER = re.compile(
    rf"(?i)(?<!rather )(?<!other ){AGAINST}(?! ?[≈~]?\d)|\bas \w+ as\b(?<!well as)"
)


def comparisons(sentence: Sentence) -> Iterator[Judged]:
    """Those that give their size are checked with it, and are not among these."""
    judged = dict(_by_their_numbers(sentence))
    sized = set(sentence.changes.values())
    words = [*sentence.comparatives, *_extremes(sentence)]
    for word in words:
        claim = Assertion(sentence, word)
        if word in judged or word in sized:
            # The numbers may agree with the word, and be of the wrong sides, or of one row of many.
            is_wider = claim.extent in ("every", "most", "counted")
            if is_wider or (word in judged and sentence.named_sides(word)):
                verdict = against_the_files(claim)
                is_standing = word in sized or judged[word].status == "confirmed"
                if verdict.status == "wrong_direction" or (is_wider and is_standing):
                    judged[word] = verdict
        elif sentence.labels or sentence.metrics or claim.is_of_ours:
            judged[word] = _in_words(claim)
    yield from judged.items()
    yield from _in_other_words(sentence, [Assertion(sentence, word) for word in words])


def _extremes(sentence: Sentence) -> Iterator[re.Match[str]]:
    """Not the "best" of a key such as best_val_loss, or of "than the best baseline"."""
    for word in EXTREME.finditer(sentence.text):
        if sentence.is_an_object(word.start()) and sentence.comparatives:
            continue
        near = sentence.metric_near(word.start(), word.end(), 0)
        if not (near and any(word[0].lower() in metric.lower() for metric in near.names)):
            yield word


def _in_words(claim: Assertion) -> Verdict:
    sentence, word = claim.sentence, claim.word
    if _UNSURE.search(sentence.text[: word.end() + 12]):
        return Verdict("unbound", "it is hedged")
    if _NARROWED.search(claim.clause) or (
        _LOOSELY_DENIED.search(claim.before) and not claim.leading_group
    ):
        return Verdict("unbound", "how much of it is denied is not clear")
    if claim.is_extreme and _RANKED.search(claim.before):
        return Verdict("unbound", "it is not a plain claim to come first or last")
    if not (sentence.is_of_this_work or sentence.named_sides(word)):
        return Verdict("unbound", "it may be about other work")
    return against_the_files(claim)


def _by_their_numbers(sentence: Sentence) -> Iterator[Judged]:
    done = set(sentence.changes.values())
    for pair in sentence.pairs:
        word = _word_of(sentence, pair)
        if word is None or word in done:
            continue
        if sign := sentence.sign_of(word, metric_of(sentence, pair)) * pair.moved:
            done.add(word)
            detail = f"it goes from {pair.old.number.text} to {pair.new.number.text}"
            if pair.old.sources or pair.new.sources:
                yield word, Verdict("confirmed" if sign > 0 else "wrong_direction", detail)
            else:
                yield word, Verdict("unbound" if sign > 0 else "lead", f"{detail}, in no file")


def _in_other_words(sentence: Sentence, known: list[Assertion]) -> Iterator[Judged]:
    """No list of words is whole, so whatever sets two runs side by side is reported as not checked."""
    names, text = sentence.names, sentence.text

    def is_open(position: int) -> bool:
        return not any(claim.start <= position < claim.end for claim in known)

    labels = [mention for mention in sentence.labels if is_open(mention.start)]
    runs = [
        m for m in labels if names.is_a_run(min(m.names)) or not (names.ours or names.baselines)
    ]
    has_a_rival = any(
        a.names != b.names and min(b.names) in names.rivals(min(a.names))
        for a in runs
        for b in sentence.labels
    )
    is_named = bool(sentence.labels or sentence.metrics)
    is_marked = is_named and any(is_open(marker.start()) for marker in _MARKER.finditer(text))
    is_placed = len(labels) > 1 or any(is_open(m.start) for m in sentence.metrics)
    is_sweeping = labels and any(is_open(word.start()) for word in _SWEEPING.finditer(text))
    is_rated = not sentence.numbers and ((runs and is_placed) or is_sweeping)
    if has_a_rival or is_marked or is_rated:
        detail = "it may compare results, in words that the audit does not know"
        yield from ((whole, Verdict("unbound", detail)) for whole in re.finditer(".+", text))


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

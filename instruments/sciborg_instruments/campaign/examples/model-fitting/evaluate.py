"""The search evaluator."""

from scoring import score_on


def evaluate(candidate, context):
    return score_on("validation", candidate, context)

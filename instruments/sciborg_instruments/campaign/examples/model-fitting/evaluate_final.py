"""The final evaluator."""

from scoring import score_on


def evaluate(candidate, context):
    return score_on("test", candidate, context)

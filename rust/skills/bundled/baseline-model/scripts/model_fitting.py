"""Ridge and logistic regression. Terms are columns. The first, the intercept, has no penalty."""

import math
from operator import mul, sub

from input_errors import InputError
from linear_systems import Matrix, dot, factorise, solve

_MOST_STEPS = 200
_TOLERANCE = 1e-9
# After a step shorter than this the curvature, which costs the most, has barely changed.
_SHORT_STEP = 0.1


def sigmoid(score: float) -> float:
    return (1 + math.tanh(score / 2)) / 2


def predict(terms: Matrix, weights: list[float]) -> list[float]:
    return [dot(row, weights) for row in zip(*terms, strict=True)]


def fit_ridge(terms: Matrix, outcome: list[float], penalty: float) -> list[float]:
    curvature = _curvature(terms, [1.0] * len(outcome), penalty)
    return solve(curvature, [dot(term, outcome) for term in terms])


def fit_logistic(terms: Matrix, outcome: list[float], penalty: float) -> list[float]:
    """Newton's method, halving any step that would raise the loss."""
    events = sum(outcome)
    weights = [math.log(events / (len(outcome) - events))] + [0.0] * (len(terms) - 1)
    scores = predict(terms, weights)
    loss = _loss(scores, outcome, weights, penalty)
    curvature = None
    for _ in range(_MOST_STEPS):
        risks = list(map(sigmoid, scores))
        errors = list(map(sub, risks, outcome))
        gradient = [
            dot(term, errors) + (penalty * weights[i] if i else 0) for i, term in enumerate(terms)
        ]
        curvature = curvature or _curvature(terms, [p * (1 - p) for p in risks], penalty)
        step = solve(curvature, gradient)
        if dot(step, gradient) <= _TOLERANCE * loss:
            return list(map(sub, weights, step))
        if max(map(abs, step)) > _SHORT_STEP:
            curvature = None
        while True:
            trial = list(map(sub, weights, step))
            scores = predict(terms, trial)
            if (trial_loss := _loss(scores, outcome, trial, penalty)) <= loss:
                break
            step, curvature = [part / 2 for part in step], None
        weights, loss = trial, trial_loss
    raise InputError("the model did not converge", "raise `--penalty`, or use fewer features")


def _curvature(terms: Matrix, row_weights: list[float], penalty: float) -> Matrix:
    lower = []
    for i, term in enumerate(terms):
        weighted = list(map(mul, term, row_weights))
        lower.append([dot(weighted, other) for other in terms[: i + 1]])
        lower[i][i] += penalty if i else 0
    return factorise(lower)


def _loss(scores: list[float], outcome: list[float], weights: list[float], penalty: float) -> float:
    # log(1 + exp(s)), in a form that cannot overflow.
    total = math.fsum(max(s, 0) + math.log1p(math.exp(-abs(s))) for s in scores)
    return total - dot(scores, outcome) + penalty * dot(weights[1:], weights[1:]) / 2

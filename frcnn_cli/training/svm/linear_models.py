"""R-CNN's per-class SVM and box regressor, on features scaled to a mean norm of 20."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from frcnn_cli.geometry import Array

MEAN_NORM = 20
REFIT_AFTER = 2000
HARD_ABOVE, EASY_BELOW = -1.0001, -1.2
NEVER = -30.0
"""The log odds of a class that no SVM could be fitted for."""
USUAL_SLOPE = 3
RIDGE_PENALTY = 1000


def gain_for(features: list[Array]) -> float:
    norms = np.concatenate([np.linalg.norm(rows.astype(np.float32), axis=1) for rows in features])
    return MEAN_NORM / max(float(norms.mean()), 1e-6)


class MinedSvm:
    """Holds only the negatives near its margin, since all of them would not fit in memory."""

    def __init__(self, positives: Array, positive_weight: float) -> None:
        self.positive_weight = positive_weight
        self.positives, self.negatives = positives, [positives[:0]]
        self.weights, self.bias = np.zeros(positives.shape[1], np.float32), NEVER
        self.fitted, self._added = False, 0

    def offer(self, negatives: Array) -> None:
        if self.fitted:
            negatives = negatives[self.margins(negatives) > HARD_ABOVE]
        self.negatives.append(negatives)
        self._added += len(negatives)
        # A fit's time grows with the negatives held, so many held make it wait for as many new.
        if not self.fitted or self._added >= max(REFIT_AFTER, len(self.negatives[0])):
            self.refit()

    def margins(self, features: Array) -> Array:
        return features @ self.weights + self.bias

    def refit(self) -> None:
        if not self._added:
            return
        negatives = np.concatenate(self.negatives)
        solver = LinearSVC(
            loss="hinge",
            C=0.001,
            class_weight={1: self.positive_weight},
            intercept_scaling=10,
            random_state=0,
        )
        wanted = np.repeat([1, -1], [len(self.positives), len(negatives)])
        with warnings.catch_warnings(action="ignore"):  # Nearly converged is enough.
            solver.fit(np.concatenate([self.positives, negatives]), wanted)
        self.weights, self.bias = solver.coef_[0].astype(np.float32), float(solver.intercept_[0])
        self.negatives = [negatives[self.margins(negatives) >= EASY_BELOW]]
        self.fitted, self._added = True, 0

    def calibrated(self, negatives_weight: float) -> tuple[Array, float]:
        """Weights and a bias that give log odds (Platt, 1999), and rank as the margin does.

        With few positives most margins are negative, even those of objects that are found.
        """
        margins = self.margins(np.concatenate([self.positives, *self.negatives])).astype(float)
        positive = np.arange(len(margins)) < len(self.positives)
        slope, offset = float(USUAL_SLOPE), 0.0
        if not positive.all():
            spread = margins.std() + 1e-9
            solver = LogisticRegression().fit(
                margins[:, None] / spread, positive, np.where(positive, 1, negatives_weight)
            )
            if solver.coef_.item() > 0:
                slope, offset = solver.coef_.item() / spread, solver.intercept_.item()
        return slope * self.weights, slope * self.bias + offset


def fit_ridge(features: Array, deltas: Array) -> tuple[Array, Array]:
    """Weights `[4, P]` and biases. Under one penalty, whitened targets would give the same."""
    solver = Ridge(RIDGE_PENALTY, copy_X=False).fit(features, deltas)
    return solver.coef_, solver.intercept_

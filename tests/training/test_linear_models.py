import numpy as np
from sklearn.svm import LinearSVC

from frcnn_cli.training.svm.linear_models import MinedSvm


def test_mining_ends_near_the_svm_of_all_negatives_while_holding_few():
    rng = np.random.default_rng(0)
    positives, negatives = 5 * rng.normal(1, size=(200, 16)), 5 * rng.normal(size=(30_000, 16))
    mined = MinedSvm(positives, 2)
    for image in np.split(negatives, 30):
        mined.offer(image)
    mined.refit()
    whole = LinearSVC(loss="hinge", C=0.001, class_weight={1: 2}, intercept_scaling=10)
    whole.fit(np.vstack([positives, negatives]), np.repeat([1, -1], [200, 30_000]))
    np.testing.assert_allclose(mined.weights, whole.coef_[0], atol=0.01)
    assert sum(map(len, mined.negatives)) < 3000


def test_calibrated_scores_are_near_the_true_chances():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal(2, size=(400, 1)), rng.normal(size=(2000, 1))
    svm = MinedSvm(positives, 30)
    svm.offer(negatives)
    svm.negatives = [negatives]
    weights, bias = svm.calibrated(negatives_weight=4)
    # Of two unit normals, at odds of 1 to 20.
    np.testing.assert_allclose([weights[0], bias], [2, -2 - np.log(20)], rtol=0.1)

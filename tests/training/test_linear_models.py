import numpy as np
from sklearn.svm import LinearSVC

from frcnn_cli.training.linear_models import MinedSvm


def test_mining_ends_near_the_svm_of_all_negatives_while_holding_few():
    rng = np.random.default_rng(0)
    positives, negatives = 5 * rng.normal(1, size=(200, 16)), 5 * rng.normal(size=(30_000, 16))
    mined = MinedSvm(positives)
    for image in np.split(negatives, 30):
        mined.offer(image)
    mined.refit()
    whole = LinearSVC(loss="hinge", C=0.001, class_weight={1: 2}, intercept_scaling=10)
    whole.fit(np.vstack([positives, negatives]), np.repeat([1, -1], [200, 30_000]))
    np.testing.assert_allclose(mined.weights, whole.coef_[0], atol=0.01)
    assert sum(map(len, mined.negatives)) < 3000

import torch

from frcnn_cli.models.config import OutputConfig
from frcnn_cli.models.regions import select_detections


def test_voting_moves_a_detection_towards_the_boxes_of_its_class_that_it_suppressed():
    boxes = torch.tensor([[[[0.0, 0, 100, 100], [20, 0, 100, 100], [200, 0, 300, 100]]]])
    scores = torch.tensor([[[0.6, 0.2, 0.1], [0.0, 0.3, 0.0]]])
    found = select_detections(boxes, scores, scores > 0, OutputConfig(voting_iou=0.6))
    assert found.counts == 3 and found.labels[0, :3].tolist() == [0, 1, 0]
    torch.testing.assert_close(found.boxes[0, :4, 0], torch.tensor([5.0, 20, 200, 0]))

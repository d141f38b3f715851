"""VOC and COCO average precision."""

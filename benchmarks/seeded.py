"""torchvision's detectors with seeded weights that behave like trained ones.

Default initialisation makes every score tie, which would prove nothing about agreement. Here
each layer is scaled on real photos, so that activations stay near 1 and scores spread out.
"""

import re
from contextlib import ExitStack
from unittest.mock import patch

import torch
from PIL import Image
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

BUILDERS = {
    "coco-resnet50": detection.fasterrcnn_resnet50_fpn,
    "coco-resnet50-v2": detection.fasterrcnn_resnet50_fpn_v2,
    "coco-mobilenet": detection.fasterrcnn_mobilenet_v3_large_fpn,
    "coco-mobilenet-320": detection.fasterrcnn_mobilenet_v3_large_320_fpn,
    "coco-mask-rcnn": detection.maskrcnn_resnet50_fpn,
    "coco-mask-rcnn-v2": detection.maskrcnn_resnet50_fpn_v2,
    "coco-retinanet": detection.retinanet_resnet50_fpn,
    "coco-retinanet-v2": detection.retinanet_resnet50_fpn_v2,
    "coco-ssd300": detection.ssd300_vgg16,
    "coco-ssdlite": detection.ssdlite320_mobilenet_v3_large,
}
SPREADS = {
    "rpn.head.cls_logits": 1.5,
    "rpn.head.bbox_pred": 0.2,
    "roi_heads.box_predictor.cls_score": 1.5,
    "roi_heads.box_predictor.bbox_pred": 0.7,
    "roi_heads.mask_predictor.mask_fcn_logits": 3.0,
    "head.regression_head.bbox_reg": 0.2,
}
BACKGROUND_LOGIT = 4.0
SSD_BACKGROUND_LOGIT = 8.0
RETINANET_LOGIT = -6.0


def build(name, classes=91, **options):
    """The architecture alone; nothing is downloaded."""
    return BUILDERS[name](
        weights=None, weights_backbone=None, num_classes=classes, **options
    ).eval()


def seeded_detector(name, photos, classes=91, **options):
    torch.manual_seed(0)
    return seed_weights(build(name, classes, **options), photos)


@torch.no_grad()
def seed_weights(model, photos):
    hooks = []
    for key, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            # Small residual branches keep rounding errors from growing, as training does.
            gain = 0.3 if key.endswith(("bn3", "block.3.1")) else 1.0
            layer.weight.data.uniform_(0.7 * gain, 1.3 * gain)
            layer.bias.data.normal_(0.3, 0.2)
            hooks.append(layer.register_forward_pre_hook(_take_statistics))
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear):
            if key.startswith("head.") and layer.bias is not None:
                layer.bias.zero_()
            hooks.append(layer.register_forward_hook(_scale_to(SPREADS.get(key, 1.0))))
    cheaper = [(model.transform, "min_size", (224,))]
    if hasattr(model, "rpn"):
        cheaper += [(model.rpn, "_post_nms_top_n", {"testing": 50})]
        cheaper += [(model.roi_heads, "detections_per_img", 4)]
    with ExitStack() as changes:
        for change in cheaper:
            changes.enter_context(patch.object(*change))
        model([to_tensor(Image.open(photo).convert("RGB")) for photo in photos])
    for hook in hooks:
        hook.remove()
    _favour_background(model)
    return model


def _favour_background(model):
    if hasattr(model, "rpn"):
        model.roi_heads.box_predictor.cls_score.bias[0] = BACKGROUND_LOGIT
        return
    head = model.head.classification_head
    if isinstance(model, detection.RetinaNet):
        logits = head.cls_logits.bias.view(-1, head.num_classes).fill_(RETINANET_LOGIT)
        if head.num_classes == 91:
            logits[:, 0] = -30  # No COCO object has the label 0.
        return
    for name, bias in head.named_parameters():
        if re.fullmatch(r"module_list\.\d(\.1)?\.bias", name):
            bias.view(-1, head.num_columns)[:, 0] = SSD_BACKGROUND_LOGIT


def _take_statistics(layer, inputs):
    variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
    layer.running_mean.copy_(mean)
    layer.running_var.copy_(variance + 0.1)


def _scale_to(spread):
    done = []

    def hook(layer, _, output):
        if done:  # The RPN's layers run once for each level.
            return output
        done.append(True)
        factor = spread / output.std()
        for parameter in layer.parameters():
            parameter.mul_(factor)
        return output * factor

    return hook


def as_outputs(results):
    """torchvision's list of dictionaries in the layout of our graphs."""
    boxes, scores, labels = (
        [each[key].to("cpu", kind).numpy() for each in results]
        for key, kind in (("boxes", torch.float), ("scores", torch.float), ("labels", torch.long))
    )
    labels, counts = [each - 1 for each in labels], [len(each) for each in scores]
    return {"boxes": boxes, "scores": scores, "labels": labels, "counts": counts}

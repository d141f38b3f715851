"""torchvision's four detectors with seeded weights that behave like trained ones.

Default initialisation makes every score tie, which would prove nothing about agreement. Here
each layer is scaled on real photos, so that activations stay near 1 and scores spread out.
"""

import torch
from PIL import Image
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

BUILDERS = {
    "coco-resnet50": detection.fasterrcnn_resnet50_fpn,
    "coco-resnet50-v2": detection.fasterrcnn_resnet50_fpn_v2,
    "coco-mobilenet": detection.fasterrcnn_mobilenet_v3_large_fpn,
    "coco-mobilenet-320": detection.fasterrcnn_mobilenet_v3_large_320_fpn,
}
SPREADS = {
    "rpn.head.cls_logits": 1.5,
    "rpn.head.bbox_pred": 0.2,
    "roi_heads.box_predictor.cls_score": 1.5,
    "roi_heads.box_predictor.bbox_pred": 0.7,
}
BACKGROUND_LOGIT = 4.0


def build(name, classes=91, **options):
    """The architecture alone; nothing is downloaded."""
    return BUILDERS[name](
        weights=None, weights_backbone=None, num_classes=classes, **options
    ).eval()


def seeded_detector(name, photos, classes=91, **options):
    torch.manual_seed(0)
    model = build(name, classes, **options)
    hooks = []
    for key, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            # Small residual branches keep rounding errors from growing, as training does.
            gain = 0.3 if key.endswith(("bn3", "block.3.1")) else 1.0
            layer.weight.data.uniform_(0.7 * gain, 1.3 * gain)
            layer.bias.data.normal_(0.3, 0.2)
            hooks.append(layer.register_forward_pre_hook(_take_statistics))
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            hooks.append(layer.register_forward_hook(_scale_to(SPREADS.get(key, 1.0))))
    sides, proposals = model.transform.min_size, model.rpn._post_nms_top_n
    model.transform.min_size, model.rpn._post_nms_top_n = (224,), {"testing": 50}
    with torch.no_grad():
        model([to_tensor(Image.open(photo).convert("RGB")) for photo in photos])
        model.roi_heads.box_predictor.cls_score.bias[0] = BACKGROUND_LOGIT
    model.transform.min_size, model.rpn._post_nms_top_n = sides, proposals
    for hook in hooks:
        hook.remove()
    return model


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

"""Image classifiers, cut open to give feature maps."""

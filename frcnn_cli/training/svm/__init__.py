"""R-CNN's and SPP-net's stages after fine-tuning."""

"""Images, labelled datasets, downloads and augmentation."""

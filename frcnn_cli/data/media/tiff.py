"""TIFFs of several bands that Pillow refuses, or reads only in part."""

from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from frcnn_cli.data.media.pixels import from_array, to_rgb

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB = 1, 2
_ALPHAS = {1, 2}


def is_beyond_pillow(image: Image.Image) -> bool:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    bands = image.tag_v2.get(ExifTags.Base.SamplesPerPixel, 1)
    deep = max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) > 8
    plain = image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) in (_GREY, _RGB)
    return plain and bands > 1 and (deep or bands > len(image.getbands()))


class BandTiff(ImageFile.ImageFile):
    """The first page, decoded by tifffile to 8-bit RGB."""

    format = "TIFF bands"

    def _open(self) -> None:
        import tifffile

        try:
            page: Any = tifffile.TiffFile(self.fp).pages.first  # type: ignore[arg-type]
        except (IndexError, KeyError, TypeError) as error:
            raise ValueError("the TIFF is damaged") from error
        bands, has_alpha = page.samplesperpixel, bool(_ALPHAS.intersection(page.extrasamples))
        colours = 3 if page.photometric == _RGB and bands == 4 else bands - has_alpha
        if colours not in (1, 3):
            raise ValueError(
                f"it has {bands} bands, and frcnn reads 1 (grey) or 3 (RGB), with or without "
                "alpha; save the bands that you want as a file of their own"
            )
        if page.photometric not in (_GREY, _RGB) or page.dtype is None or page.dtype.kind == "c":
            raise ValueError("its kind of TIFF samples cannot be read")
        self._page: Any = page
        self._bands = ([0, 1, 2] if colours == 3 else [0, 0, 0]) + [bands - 1] * has_alpha
        self._mode, self._size = "RGB", (page.imagewidth, page.imagelength)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        self.info["exif"] = exif.tobytes()

    def load(self) -> Any:
        if self._page is not None:
            page, self._page = self._page, None
            # Its axes are planes, depth, rows, columns and interleaved samples.
            values = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, 2)
            values = values.reshape(self.height, self.width, -1)
            self.im = to_rgb(from_array(values[..., self._bands])).im
        return Image.Image.load(self)

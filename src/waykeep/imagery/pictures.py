"""Image files, and resizing. An image is a uint8 tensor [3, height, width]."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from waykeep.errors import InputError
from waykeep.files import replacing
from waykeep.layouts import PICTURE_SUFFIXES

MOST_PIXELS = 16_384 * 8_192

Size = tuple[int, int]  # height, width


def open_picture(path: Path) -> Image.Image:
    """Return a PNG or JPEG, the way up that its camera says."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as picture:
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            return ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: it has more than {MOST_PIXELS:,} pixels. Save it smaller.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not a whole PNG or JPEG ({error}). Copy or download it again.") from error


def read_image(path: Path) -> Tensor:
    picture = open_picture(path)
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        picture = Image.fromarray((np.array(picture) >> 8).astype(np.uint8))
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)


def read_images(paths: Sequence[Path]) -> list[Tensor]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(read_image, paths))


def as_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(np.dstack(list(image.cpu().numpy())))


def write_picture(path: Path, picture: Image.Image) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in {' or '.join(PICTURE_SUFFIXES)}.")
    with replacing(path) as scratch:
        picture.save(scratch, "PNG" if path.suffix.lower() == ".png" else "JPEG", compress_level=1, quality=90)


def as_bytes(images: Tensor) -> Tensor:
    """Round values from 0 to 255, as saving them would."""
    return images.round().clamp_(0, 255).byte()


def resize(images: Tensor, size: Size) -> Tensor:
    """Resize [n, 3, height, width] as Pillow's bicubic filter does."""
    if images.shape[2:] == size:
        return images
    if images.device.type == "cpu":  # only the CPU resizes bytes, and far faster than floats
        return F.interpolate(images, size, mode="bicubic", antialias=True)
    return as_bytes(F.interpolate(images.float(), size, mode="bicubic", antialias=True))


def covering(size: Size | torch.Size, short_side: int) -> Size:
    """Return the size of the same shape that has this short side."""
    height, width = size
    return height * short_side // min(size), width * short_side // min(size)

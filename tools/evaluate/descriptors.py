"""The classical descriptors of a single object on a plain ground."""

import mahotas
import numpy as np
from scipy import ndimage
from skimage import color, feature, filters, measure, transform

from edgepollen.records import Floats, Picture
from edgepollen.vision.crops import ground_colour, squared

_SIDE = 128


def _mask(square: Picture) -> Floats:
    """The largest thing that differs from the ground, holes filled."""
    unlike = filters.gaussian(
        np.linalg.norm(square - np.array(ground_colour(square)[:3]), axis=2), 2
    )
    parts = measure.label(ndimage.binary_fill_holes(unlike > filters.threshold_otsu(unlike) * 0.7))
    if parts.max() == 0:
        return np.ones(parts.shape, bool)
    return np.asarray(parts == np.bincount(parts.ravel())[1:].argmax() + 1)


def _fourier(mask: Floats) -> Floats:
    """Of the outline, without its place, size, turn and starting point."""
    line = max(measure.find_contours(np.pad(mask, 1), 0.5), key=len)
    points = (line @ (1, 1j))[np.linspace(0, len(line) - 1, 128, endpoint=False).astype(int)]
    terms = np.abs(np.fft.fft(points))
    return np.asarray((terms[2:14] + terms[-2:-14:-1]) / (terms[1] + terms[-1] + 1e-9))


def descriptors(crop: Picture) -> tuple[dict[str, Floats], Floats]:
    """Each family's numbers, and the local patches from which a bag of words is made."""
    square = squared(crop, _SIDE)
    grey, mask = color.rgb2gray(square), _mask(square)
    levels, region = (grey * 255).astype(np.uint8), measure.regionprops(mask.astype(int))[0]
    colours = np.c_[square[mask] / 255, color.rgb2hsv(square)[mask]]
    pairs = feature.graycomatrix(
        levels // 8, (1, 2, 4), np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True
    )
    patterns = [
        (p, feature.local_binary_pattern(levels, p, r, "uniform")[mask].astype(int))
        for p, r in ((8, 1), (16, 2), (16, 4))
    ]
    circularity = 4 * np.pi * region.area / max(region.perimeter, 1) ** 2
    families = {
        "shape": [
            circularity,
            region.solidity,
            region.eccentricity,
            region.extent,
            region.axis_minor_length / max(region.axis_major_length, 1),
        ],
        "colour": np.r_[
            colours.mean(0), colours.std(0), np.percentile(colours, (10, 90), axis=0).ravel()
        ],
        "hu": np.log10(np.abs(region.moments_hu) + 1e-20),
        "zernike": mahotas.features.zernike_moments((1 - grey) * mask + 1e-6, _SIDE // 2, 8),
        "fourier": _fourier(mask),
        "glcm": np.ravel(
            [
                feature.graycoprops(pairs, p).mean(1)
                for p in ("contrast", "homogeneity", "energy", "correlation")
            ]
        ),
        "lbp": np.concatenate(
            [np.bincount(codes, minlength=p + 2) / len(codes) for p, codes in patterns]
        ),
        "hog": feature.hog(transform.resize(grey, (64, 64)), 8, (16, 16), (4, 4)),
    }
    patches = feature.daisy(grey, step=10, radius=12, rings=2, histograms=4, orientations=8)
    return {
        name: np.nan_to_num(np.asarray(values, float)) for name, values in families.items()
    }, patches.reshape(-1, patches.shape[2])

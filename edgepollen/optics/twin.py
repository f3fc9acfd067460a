"""Take the twin image out of one grain's surroundings.

A sensor loses the light's phase, so each thing gets a blurred twin laid over it. Going back and
forth between the planes, keeping the measured amplitude at the sensor and an empty field around
the grain, recovers much of that phase (Gerchberg and Saxton 1972; Koren, Polack and Joyeux 1993).
"""

import cv2
import numpy as np

from edgepollen.records import Floats

from .propagation import Optics, fft_size, transfer_phase

_ROUNDS = 12


def without_twin(
    amplitude: Floats, optics: Optics, z_mm: float, box: Floats
) -> tuple[Floats, Floats]:
    """The real and imaginary field in a square around the box, one and a half times as wide."""
    distance_um, half = optics.plane_wave_um(z_mm), int((box[2:] - box[:2]).max() * 0.75) + 2
    side = fft_size(2 * (half + min(optics.reach_px(distance_um), 128)))
    left, top = np.round((box[:2] + box[2:]) / 2).astype(int) - side // 2
    part = amplitude[max(top, 0) : top + side, max(left, 0) : left + side]
    measured = np.ones((side, side), np.float32)
    measured[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]] = part
    kernel = cv2.merge(
        cv2.polarToCart(None, transfer_phase(optics, (side, side), optics.pixel_um, distance_um))
    )

    def carried(field: Floats, *, back: bool) -> Floats:
        spectrum = cv2.mulSpectrums(
            cv2.dft(field[..., None].view(np.float32)), kernel, 0, conjB=back
        )
        return np.asarray(cv2.idft(spectrum, flags=cv2.DFT_SCALE).view(np.complex64)[..., 0])

    support = np.zeros((side, side), np.uint8)
    radii = ((box[2:] - box[:2]) * 0.55 + 1).astype(int).tolist()
    cv2.ellipse(support, (side // 2, side // 2), radii, 0, 0, 360, 1, -1)
    field = carried(measured.astype(np.complex64), back=True)
    for _ in range(_ROUNDS):
        at_sensor = carried(
            np.where(support, field / np.maximum(np.abs(field), 1), np.complex64(1)), back=False
        )
        field = carried(at_sensor * (measured / (np.abs(at_sensor) + 1e-6)), back=True)
    inner = field[side // 2 - half : side // 2 + half, side // 2 - half : side // 2 + half]
    return np.ascontiguousarray(inner.real), np.ascontiguousarray(inner.imag)

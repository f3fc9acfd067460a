"""A Raspberry Pi camera, through picamera2."""

import contextlib
import re
from typing import Any

import numpy as np

from edgepollen.config import CameraSettings
from edgepollen.errors import InstrumentError

from .parts import Exposure


class PiCamera:
    """Opened for each picture and closed after it: it draws no power between, and leaks nothing."""

    def __init__(self, settings: CameraSettings, *, raw: bool) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError:
            raise InstrumentError(
                "picamera2 is missing; on a Pi run `sudo apt install python3-picamera2`, "
                'elsewhere set camera.source to "simulated" or "replay"'
            ) from None
        self._open, self._settings, self._stream = Picamera2, settings, "raw" if raw else "main"

    def _configure(self, camera: Any) -> None:
        controls = {
            "ExposureTime": self._settings.exposure_us,
            "AnalogueGain": self._settings.gain,
            "AeEnable": False,
            "AwbEnable": False,
            "ColourGains": (1.5, 1.5),
        }
        controls = {
            name: value for name, value in controls.items() if name in camera.camera_controls
        }
        streams: dict[str, Any] = {"main": {"format": "BGR888"}}  # which arrives as R, G, B
        if self._stream == "raw":  # a Pi 5 would turn a packed format into a lossy one
            unpacked = str(camera.sensor_format).split("_")[0]
            streams = {
                "main": {"size": (64, 64)},
                "raw": {"format": unpacked, "size": camera.sensor_resolution},
            }
        camera.configure(
            camera.create_still_configuration(**streams, controls=controls, buffer_count=1)
        )

    def _exposure(self, request: Any, stream: dict[str, Any]) -> Exposure:
        samples, given = request.make_array(self._stream), str(stream["format"])
        if self._stream == "main" and given == "BGR888":
            return Exposure(samples)
        unpacked = re.fullmatch(r"(?:S([RGB]{4})|R)(10|12|14|16)", given)
        if self._stream == "main" or not unpacked:
            raise InstrumentError(
                f"the camera gave {given}, not the plain format that was asked for"
            )
        black = request.get_metadata()["SensorBlackLevels"][0] / 2 ** (16 - int(unpacked[2]))
        return Exposure(samples.view(np.uint16)[:, : stream["size"][0]], unpacked[1], black)

    def capture(self) -> Exposure:
        try:
            with contextlib.closing(self._open()) as camera:
                self._configure(camera)
                camera.start()
                try:
                    request = camera.capture_request(wait=self._settings.timeout_s, flush=True)
                except TimeoutError:
                    camera.cancel_all_and_flush()
                    raise InstrumentError(
                        "the camera gave no picture in time; check its cable"
                    ) from None
                try:
                    return self._exposure(request, camera.camera_configuration()[self._stream])
                finally:
                    request.release()
        except (RuntimeError, IndexError, OSError) as error:
            raise InstrumentError(
                f"the camera does not answer ({error}); check its cable"
            ) from None

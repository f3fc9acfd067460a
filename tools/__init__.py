"""The workstation tools. ultralytics is kept from calling out, installing and reporting usage."""

import os

os.environ["YOLO_OFFLINE"] = "1"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ["YOLO_VERBOSE"] = "false"

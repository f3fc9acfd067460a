"""The files in which other programs keep boxes and names: QuPath GeoJSON, COCO and YOLO."""

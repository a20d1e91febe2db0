"""Take a run elsewhere: as a zip, as ONNX, or behind MONAI Label. Each module is imported when it is used."""

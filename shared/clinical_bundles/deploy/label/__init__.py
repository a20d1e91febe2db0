"""The MONAI Label server, for OHIF, 3D Slicer and Python."""

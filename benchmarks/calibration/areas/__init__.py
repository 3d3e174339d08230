"""The tables of the calibration: each file lists its own in `TABLES`."""

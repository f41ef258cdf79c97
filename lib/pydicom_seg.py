"""Lets MONAI Label 0.8.5 start. It imports pydicom-seg, which needs NumPy 1 and pydicom 2.

Renal reads and writes SEG with highdicom, so nothing here is ever called. Where the real package
is installed, Python prefers it to this module.
"""

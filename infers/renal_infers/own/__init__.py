"""Running a registered nnU-Net or MONAI bundle through its own library."""

import numpy as np
import pytest
from PIL import Image

#: Tiles that the shipped weights were trained on, so that they surely find the glomeruli.
TILES = (("10150", "10003", "10063"), ("10103", "10184", "10215"))


@pytest.fixture(scope="session")
def cortex(data):
    """Real PAS tiles side by side, with glass around them, and their label, at 1 µm a pixel."""

    def mosaic(pattern, glass):
        folder = data / "histology" / "train"
        rows = [np.hstack([Image.open(folder / pattern.format(n)) for n in row]) for row in TILES]
        whole = np.vstack(rows)
        return np.pad(whole, [(150, 60), (210, 90), (0, 0)][: whole.ndim], constant_values=glass)

    return mosaic("aidpath_aid{}.jpg", 244), mosaic("labels/final/aidpath_aid{}.png", 0)

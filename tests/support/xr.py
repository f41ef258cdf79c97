"""Meta's WebXR emulator (MIT), fetched from npm at a pinned version."""

import base64
import hashlib
import shutil
import subprocess
import tarfile

import pytest

PACKAGE = "iwer@2.5.0"
SHA512 = "grq7iMyWo4s2DYnATKLPPoAByhcNuwLjMHHOILrFU9q8EGHIEzHyUuq1mz+9Xqy6+xrYPn3Ho8Z9eymZCE+D6w=="

_INSTALL = """
globalThis.headset = new IWER.XRDevice(IWER.metaQuest3);
headset.installRuntime({ forceInstall: true });
"""


def emulator_script(folder):
    """Run before a page's own scripts, it makes the browser a headset, named ``headset``."""
    npm = shutil.which("npm") or pytest.skip("npm is not on PATH")
    command = [npm, "pack", PACKAGE, "--prefer-offline", "--no-update-notifier", "--silent"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (archive,) = folder.glob("iwer-*.tgz")
    assert hashlib.sha512(archive.read_bytes()).digest() == base64.b64decode(SHA512)
    with tarfile.open(archive) as files:
        return files.extractfile("package/build/iwer.min.js").read().decode() + "\n" + _INSTALL

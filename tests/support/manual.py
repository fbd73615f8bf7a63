"""The files that the manual's examples take a reader to have."""

import shutil

from tests.support.server import ROOT


def readers_folder(folder, data):
    """The photos are thinned out to keep training short."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(data / "ucr/ECG200", folder / "ECG200")
    for class_folder in (data / "photos").glob("*/*"):
        (own := folder / "photos" / class_folder.relative_to(data / "photos")).mkdir(parents=True)
        for file in sorted(class_folder.iterdir())[:6]:
            shutil.copy(file, own)
    return folder

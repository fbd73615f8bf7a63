"""`cnnserve import`."""

from typing import Any

from cnnserve_training.api.exporting import export
from cnnserve_training.options import as_command


@as_command()
def import_model(source: str, **options: Any) -> None:
    print(export(source, verbose=True, **options).path)

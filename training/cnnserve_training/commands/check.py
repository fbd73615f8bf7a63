"""`cnnserve check`."""

import json
from typing import Any

from cnnserve_training.api import checking
from cnnserve_training.options import as_command


@as_command()
def check(as_json: bool, **options: Any) -> None:
    found = checking.check(verbose=True, **options)
    print(json.dumps(found.to_dict()) if as_json else found)

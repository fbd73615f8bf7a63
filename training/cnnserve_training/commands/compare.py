"""`cnnserve compare`."""

import json
from typing import Any

from cnnserve_training.api import comparing
from cnnserve_training.options import as_command

_FAILED = 3  # 1 and 2 mean that it could not compare


@as_command()
def compare(as_json: bool, **options: Any) -> int:
    found = comparing.compare(verbose=True, **options)
    print(json.dumps(found.to_dict()) if as_json else found)
    return 0 if found.passed else _FAILED

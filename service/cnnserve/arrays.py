"""Names for the kinds of array that both packages pass around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Marks = NDArray[np.bool_]

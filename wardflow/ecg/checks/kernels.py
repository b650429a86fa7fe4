"""The loops over every sample, compiled: with NumPy's temporaries the checks would cost twice the network."""

import numba
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]


@numba.njit(cache=True, fastmath={"contract"})
def correlate(values: Values, taps: Values) -> Values:
    """[pieces, leads, samples] under `taps`, wherever all of those fit."""
    pieces, leads, samples = values.shape
    result = np.zeros((pieces, leads, samples - len(taps) + 1), dtype=np.float32)
    for piece in range(pieces):
        for lead in range(leads):
            row = result[piece, lead]
            for shift, tap in enumerate(taps):
                shifted = values[piece, lead, shift:]
                for sample in range(len(row)):
                    row[sample] += tap * shifted[sample]
    return result


@numba.njit(cache=True)
def sum_beats(
    values: Values, peaks: NDArray[np.bool_], before: int, after: int, normalised: bool
) -> tuple[Values, Values]:
    """[pieces, leads, samples]: the sum of the stretches around the peaks; and [pieces, leads]: their number.

    A stretch of zeros is masked, and does not count. If `normalised`, each has unit energy.
    """
    pieces, leads, samples = values.shape
    sums = np.zeros((pieces, leads, before + after + 1), dtype=np.float32)
    counts = np.zeros((pieces, leads), dtype=np.float32)
    for piece in range(pieces):
        for peak in np.flatnonzero(peaks[piece]):
            start, stop = max(int(peak) - before, 0), min(int(peak) + after + 1, samples)
            for lead in range(leads):
                stretch, total = values[piece, lead, start:stop], sums[piece, lead, start - peak + before :]
                if not stretch.any():
                    continue
                energy = 0.0 if normalised else 1.0
                for sample in range(len(stretch) * normalised):
                    energy += float(stretch[sample]) ** 2
                scale = np.float32(1 / np.sqrt(energy + 1e-18))
                for sample in range(len(stretch)):
                    total[sample] += scale * stretch[sample]
                counts[piece, lead] += 1
    return sums, counts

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


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def steepest_events(steps: Values, span: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """[pieces, leads, spans]: whether a span's steepest step stands out, and whether it then is a jump.

    A QRS complex takes time, and turns back. A jump is an edge that does not turn back, or a spike of one sample
    that no wave follows, as one does a pacemaker's.
    """
    pieces, leads, samples = steps.shape
    shape = pieces, leads, samples // span
    stands_out, is_jump = np.zeros(shape, dtype=np.bool_), np.zeros(shape, dtype=np.bool_)
    for piece, lead, number in np.ndindex(shape):
        row = steps[piece, lead]
        at, steepest, total = 0, np.float32(0), np.float32(0)
        for sample in range(max(number * span, 8), min((number + 1) * span, samples - 20)):
            size = abs(row[sample])
            total += size
            if size > steepest:
                at, steepest = sample, size
        if steepest <= 6 * total / span:
            continue
        stands_out[piece, lead, number] = True
        # Steps over two samples leave out the ringing of resampling.
        forth, back, energy, lagged, sign = 0.0, 0.0, 0.0, 0.0, np.sign(row[at])
        for sample in range(at - 7, at + 7):
            pair = sign * (row[sample] + row[sample + 1])
            forth, back = max(forth, pair), max(back, -pair)
            energy += row[sample] ** 2
            lagged += row[sample] * row[sample + 1]
        if lagged < -0.35 * energy:
            after = row[at - 3 : at + 20].cumsum()[7:]
            is_jump[piece, lead, number] = abs(after[:6].mean()) + abs(after[6:].mean()) < 0.15 * steepest
        else:
            is_sudden = steepest**2 + max(row[at - 1] ** 2, row[at + 1] ** 2) > 0.85 * energy
            is_jump[piece, lead, number] = is_sudden and back < 0.27 * forth
    return stands_out, is_jump

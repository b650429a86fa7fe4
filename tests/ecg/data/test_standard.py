from itertools import combinations

import numpy as np
import pytest
from scipy.signal import resample

from tests.ecg.faults import from_electrodes
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.standard import standardise
from wardflow.ecg.leads import Reason
from wardflow.ecg.signals import decode, reasons_of
from wardflow.waveforms.channels import LEADS, lead_position
from wardflow.waveforms.recording import Channels, Recording


def channels(values, names=LEADS, rate_hz=100, unit="mV"):
    n = len(names)
    return Channels(tuple(names), (unit,) * n, (1.0,) * n, (0.0,) * n, float(rate_hz), values.T.astype("f4"))


def standard(*args, derive=False, **kwargs):
    """By default a masked limb lead stays so, that its mask can be seen."""
    return standardise(Recording((channels(*args, **kwargs),)), EcgContract(derive_limb_leads=derive))


def waves(rate_hz):
    """The same band-limited signal at any rate."""
    time = np.arange(round(10 * rate_hz)) / rate_hz
    return np.array([np.sin(2 * np.pi * (1.1 + 1.7 * lead) * time + lead) for lead in range(12)])


@pytest.mark.parametrize("name", ["V", "MCL", "MCL1", "MLII", "V7", "V4R", "-aVR", "ECG", "ECG 1", "", "IV"])
def test_an_unknown_lead_is_never_guessed(name):
    assert lead_position(name) is None


@pytest.mark.parametrize(
    ("unit", "scale"), [("mv", 1), ("uV", 1e3), ("µV", 1e3), ("microvolts", 1e3), ("V", 1e-3)]
)
def test_order_case_and_unit_make_no_difference(ecg, unit, scale):
    values, order = ecg().round(3), np.random.default_rng(0).permutation(12)
    other = standard(values[order] * scale, [LEADS[lead].swapcase() for lead in order], unit=unit)
    np.testing.assert_array_equal(decode(other.codes), values.astype("f4"))


@pytest.mark.parametrize("rate_hz", [62.5, 128, 249.89, 250, 257, 360, 500, 1000])
def test_any_rate_gives_the_same_signal(rate_hz):
    np.testing.assert_allclose(
        decode(standard(waves(rate_hz), rate_hz=rate_hz).codes)[:, 40:960], waves(100)[:, 40:960], atol=0.01
    )


def test_a_real_ecg_survives_a_round_trip_through_500_hz(real_data, for_scoring):
    for header in sorted(real_data("ptb-xl-sample").rglob("*.hea"))[:20]:
        [(_, signal, _)] = for_scoring(header)
        back = decode(standard(resample(signal, 5000, axis=1), rate_hz=500).codes)
        assert np.std(back - signal) < 0.04 * np.std(signal)


def test_what_100_hz_cannot_hold_is_removed_not_folded_down():
    hum = np.sin(2 * np.pi * 60 * np.arange(5000) / 500)
    np.testing.assert_allclose(
        decode(standard(waves(500) + hum, rate_hz=500).codes)[:, 40:960], waves(100)[:, 40:960], atol=0.01
    )


def test_leads_at_two_rates_join():
    groups = channels(waves(500)[:6], LEADS[:6], 500), channels(waves(250)[6:], LEADS[6:], 250)
    joined = decode(standardise(Recording(groups), EcgContract()).codes)
    np.testing.assert_allclose(joined[:, 40:960], waves(100)[:, 40:960], atol=0.01)


def test_derived_limb_leads_match_real_ones(real_data, for_scoring):
    stored = [0, 1, *range(6, 12)]
    for header in sorted(real_data("ptb-xl-sample").rglob("*.hea"))[:20]:
        [(_, signal, _)] = for_scoring(header)
        derived = standard(signal[stored], [LEADS[lead] for lead in stored])
        assert derived.quality.derived_leads == 4
        np.testing.assert_allclose(decode(derived.codes), signal, atol=0.005)


@pytest.mark.parametrize("good", list(combinations(range(6), 2)), ids=str)
def test_any_two_good_limb_leads_give_the_others_however_those_were_lost(ecg, good):
    true = ecg()
    zeroed, invalid, gapped, absent = (lead for lead in range(6) if lead not in good)
    values = true.copy()
    values[zeroed], values[invalid], values[gapped, 200:600] = 0, np.nan, np.nan
    values[gapped] += 0.3
    true[gapped] += 0.3
    stored = [lead for lead in range(12) if lead != absent]
    result = standard(values[stored], [LEADS[lead] for lead in stored], derive=True)
    np.testing.assert_allclose(decode(result.codes), true, atol=0.002)
    assert result.quality.derived_leads == 4


def test_a_dead_lead_from_which_the_machine_computed_the_others_stays_masked(ecg):
    values = ecg()
    values[:6] = from_electrodes(0 * values[0], 0 * values[0], values[1])
    assert (reasons_of(standard(values, derive=True).codes)[0] == Reason.FLAT).all()


def test_a_derived_lead_inherits_masks_and_one_lead_is_not_enough(ecg):
    values = ecg()
    values[0, 100:200] = np.nan
    why = reasons_of(standard(values[:2], LEADS[:2], derive=True).codes)
    assert (why[2:6] == why[0]).all()
    assert (why[6:] == Reason.LEAD_ABSENT).all()
    assert (reasons_of(standard(values[1:2], ["II"], derive=True).codes)[2:6] == Reason.LEAD_ABSENT).all()


@pytest.mark.parametrize("rate_hz", [62.5, 100, 250, 500])
def test_a_gap_stays_a_gap_and_spoils_nothing_else(rate_hz):
    values = waves(rate_hz)
    values[3, round(4 * rate_hz) : round(6 * rate_hz)] = np.nan
    values[7] = np.nan
    codes = standard(values, rate_hz=rate_hz).codes
    why, ours = reasons_of(codes), decode(codes)
    assert (why[7] == Reason.NOT_MEASURED).all()
    assert (why[3, 400:599] == Reason.NOT_MEASURED).all()
    assert np.count_nonzero(why) <= 1000 + 202
    np.testing.assert_allclose(ours[3, 40:390], waves(100)[3, 40:390], atol=0.02)


@pytest.mark.parametrize("rate_hz", [100, 500])
@pytest.mark.parametrize("leads", [slice(None), [10]])
def test_a_short_gap_does_not_cut_off_a_qrs_complex(ecg, rate_hz, leads):
    whole = ecg(rate_hz)
    values, peak = whole.copy(), 3 * rate_hz + whole[10, 3 * rate_hz : 6 * rate_hz].argmax()
    values[leads, peak - rate_hz // 50 : peak + rate_hz // 50] = np.nan
    ours, expected = (decode(standard(signal, rate_hz=rate_hz).codes) for signal in (values, whole))
    assert np.abs(ours - expected).max() < 0.1 * np.ptp(whole[10])


@pytest.mark.parametrize(("gap_ms", "bridged"), [(2, 1), (48, 1), (50, 0)])
def test_only_a_gap_under_50_ms_is_bridged(gap_ms, bridged):
    values = waves(500)
    values[0, 1000 : 1000 + gap_ms // 2] = np.nan
    result = standard(values, rate_hz=500)
    assert (result.quality.bridged_gaps, reasons_of(result.codes).any()) == (bridged, not bridged)
    assert np.nanmax(np.abs(decode(result.codes) - waves(100))[0, 40:960]) < 0.02


@pytest.mark.parametrize("rate_hz", [100, 500])
def test_flat_clipped_and_implausible_samples_are_masked_with_their_reason(ecg, rate_hz):
    values, step = ecg(rate_hz).round(3), rate_hz // 100
    values[0] = np.random.default_rng(0).integers(-1, 2, values.shape[1]) * 0.005
    values[1, : 3 * rate_hz] = 0
    values[6, 500 * step] = 300
    rail = values[10].max() / 3
    over = values[10] >= rail
    values[10, over] = rail
    why = reasons_of(standard(values, rate_hz=rate_hz).codes)
    assert (why[0] == Reason.FLAT).all()
    assert (why[1, :300] == Reason.FLAT).all()
    assert not why[1, 302:].any()
    assert np.flatnonzero(why[6] == Reason.IMPLAUSIBLE).tolist() == [500]
    assert (why[10, over[::step]] == Reason.CLIPPED).all()
    assert np.count_nonzero(why[10]) < 2 * over[::step].sum()
    assert not why[[2, 3, 4, 5, 7, 8, 9, 11]].any()


@pytest.mark.parametrize("step_mv", [0.001, 0.00488, 0.04])
def test_coarse_steps_are_not_taken_for_clipping(ecg, step_mv):
    for seed in range(10):
        assert standard(np.rint(ecg(500, seed) / step_mv) * step_mv, rate_hz=500).masked is None


def test_an_unusable_ecg_has_its_true_cause(ecg):
    values = ecg()
    causes = {
        "microvolts may be declared": standard(values * 1000),
        "implausibly low": standard(values, unit="uV"),
        "not a known unit": standard(values, unit="mmHg"),
        "shorter than 2 s": standard(values[:, :150]),
        "every lead is flat": standard(values * 0),
        "flat or empty": standard(values * np.nan),
        "no lead has 2 s": standard(np.where(np.arange(1000) < 150, values, np.nan)),
        "the same lead": standard(values[:2], ["II", "ii"]),
    }
    for cause, result in causes.items():
        assert result.codes is None
        assert cause in result.problem

"""The rule by which a second predictor, the witness, is said to follow a morph.

Climbing one network's gradient can find a quirk of that network. One that was trained apart has other quirks.
"""

from collections.abc import Sequence

from wardflow.ecg.results import Following, MorphEnds

MIN_RISE = 0.1
MIN_SHARE_OF_RISE = 0.5


def following(risks: Sequence[float], witness_risks: Sequence[float]) -> Following:
    """Whether the witness's risk rises at least half as far as the predictor's, from a morph's low end to its high.

    The rise is in risk, as the reader sees it. In log odds, one from 0.1% to 2% would count as following.

    >>> following([0.05, 0.9], [0.1, 0.6]), following([0.05, 0.9], [0.02, 0.26])
    ('followed', 'not_followed')
    """
    rise = risks[-1] - risks[0]
    if rise < MIN_RISE:
        return "too_short"
    return "followed" if witness_risks[-1] - witness_risks[0] >= MIN_SHARE_OF_RISE * rise else "not_followed"


def following_of(ends: MorphEnds) -> Following:
    low, high = ends["low"], ends["high"]
    return following([low["risk"], high["risk"]], [low["witness_risk"], high["witness_risk"]])

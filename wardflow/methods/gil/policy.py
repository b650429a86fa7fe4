"""The settings of the policies that learn importance."""

import math
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class PolicySettings:
    """How the actor learns. The defaults are for sequences, and `TABLE_POLICY` has DDPG's for tables.

    The actor acts at every step, and learns from one in `update_every`. `actor_rate` is Adam's: None means 0.1
    for the exact slope and 0.003 for DDPG, and 0 freezes the actor. With the exact slope, an LSTM's actor stops
    learning after 60 updates.

    The rest is for "gil-ddpg" and "gil-d". `random_share` and `heuristic_share` are the chances that a rewarded
    batch gets random importance or its mask, rather than the actor's with noise. They shrink by `share_decay`
    at each update, down to their floors. The rates shrink while minus the mean loss is above
    `reward_threshold`, by default that of guessing the class frequencies. `separation` weighs GIL-D's bonus.
    """

    units: tuple[int, int] = (32, 32)
    update_every: int = 4
    actor_rate: float | None = None
    critic_rate: float = 1e-3
    critic_l2: float = 0.01
    discount: float = 0.99
    target_rate: float = 0.001
    buffer_size: int = 100_000
    sample_size: int = 128
    random_share: float = 0.4
    heuristic_share: float = 0.0
    share_decay: float = 0.95
    random_floor: float = 0.0
    heuristic_floor: float = 0.0
    reward_threshold: float | None = None
    separation: float = 5.0

    def __post_init__(self) -> None:
        if (
            len(self.units) != 2
            or min(*self.units, self.update_every, self.buffer_size, self.sample_size) < 1
        ):
            raise ValueError("The policy needs two layer sizes, and every size and count must be 1 or more.")
        for field in fields(self):
            highest = math.inf if field.name == "separation" else 1
            bounded = field.type is float or field.name == "actor_rate"
            if bounded and not 0 <= (getattr(self, field.name) or 0) <= highest:
                raise ValueError(f"The policy's {field.name} must be between 0 and {highest}.")


TABLE_POLICY = PolicySettings(update_every=2, buffer_size=10_000, separation=10.0)

"""An editable copy of a fitted SMANN, for online adaptation and for adding or removing demonstrations."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from vclight.smann.fitted import FittedSMANN
from vclight.smann.frozen import FrozenSMANN


class MutableSMANN(FittedSMANN):
    """A deep copy of `source` whose `network` the owner may modify in place.

    `encode` always includes color features, so cached features stay valid when residual memory gets its first slot.
    """

    includes_color_features = True

    def __init__(self, source: FittedSMANN) -> None:
        self.network = copy.deepcopy(source.network)
        self.names = list(source.names)
        self.seconds_per_step = source.seconds_per_step
        self.hope_skill = source.hope_skill

    def load_checkpoint(self, checkpoint: Mapping[str, Any], names: Sequence[str]) -> None:
        """Replace the weights, memories, discounts and `hope_skill` in place. `network` stays the same object.

        Args:
            checkpoint: The result of `to_checkpoint` of a SMANN with the same architecture.
            names: The names of its demonstrations.
        """
        self.network.load_state_dict(checkpoint["network"])
        self.network.set_discounts(checkpoint["settings"])
        self.names = list(names)
        self.hope_skill = checkpoint["hope_skill"]

    def freeze(self) -> FrozenSMANN:
        """Return an immutable copy of the current state."""
        return FrozenSMANN(copy.deepcopy(self.network), list(self.names), self.seconds_per_step, self.hope_skill)

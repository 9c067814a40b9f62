"""Learning which teammates to count on, for when no guard has masked their false odometry."""

import torch
from torch import Tensor, nn

from trainer.networks.encoder import Seen
from trainer.networks.layers import FeatureMlp

PRIOR = 2.0  # the logit of trust before any learning


class ZeroFaultClassifier(nn.Module):
    """Tells a zeroed row from a true one. Training knows the faults, and supplies the answers."""

    def __init__(self) -> None:
        super().__init__()
        self.network = FeatureMlp(3, 16, 1)

    def logits(self, robots: Seen) -> Tensor:
        """[robot, batch], above zero for a row that looks true."""
        lengths = (robots.from_origin, robots.velocity.length())
        features = [*((length + 1e-3).log() / 3 for length in lengths), robots.rover]
        return PRIOR + 4 * self.network(features)[0]

    def forward(self, robots: Seen) -> Seen:
        """`robots` without the teammates that it distrusts."""
        trusted = (self.logits(robots) > 0) | (robots.source == 0)
        return robots._replace(live=robots.live * trusted)

    def loss(self, robots: Seen, zeroed: Tensor) -> Tensor:
        """How wrongly it judges each robot's own row, which is the row that its teammates hear."""
        return nn.functional.binary_cross_entropy_with_logits(
            self.logits(robots)[0], (~zeroed).to(torch.float32)
        )

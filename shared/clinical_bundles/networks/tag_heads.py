"""Tag classifiers. Each takes the fused grid, each view's grid, the views present, and the history's tokens."""

from torch import Tensor, nn


class PooledTagHead(nn.Module):
    """The paper's: average the fused grid, then one linear layer."""

    def __init__(self, image_width: int, history_width: int, tags: int) -> None:
        super().__init__()
        self.linear = nn.Linear(image_width, tags)

    def forward(self, fused: Tensor, pictures: Tensor, views: Tensor, words: Tensor, spoken: Tensor) -> Tensor:
        return self.linear(fused.mean(1))

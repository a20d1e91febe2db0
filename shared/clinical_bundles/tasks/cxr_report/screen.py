"""Tell from its pixels whether a picture is an upright chest radiograph of the view that its column says."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VIEWS = ("frontal", "lateral")
SIDE, CELLS, TURNS = 48, 8, 4
FEATURES = 5 * CELLS**2
OTHER = len(VIEWS) * TURNS
LEAST_PICTURES, MOST_COPIES = 10, 2000
EPOCHS, BATCH = 10, 128


def thumbnails(pictures: Tensor) -> Tensor:
    """``(pictures, rows, columns)`` from 0 to 255 as ``(pictures, SIDE, SIDE)`` from 0 to 1."""
    return F.adaptive_avg_pool2d(pictures.cpu().float() / 255, SIDE)


class ViewScreen(nn.Module):
    """A small classifier of coarse edges, fitted on turned copies of the training images and on random others.

    A picture is refused if its own view and turn are improbable, or if it lies far from all training images. A view of
    which training had under ten images is not screened. ``FitBeforeTraining`` fits it.

    Args:
        least_probability: of the upright view that the column names.
        most_distance: the squared Mahalanobis distance from that view's images, as a multiple of their median.
        only_like_training: False lets pictures of another kind pass, and refuses only turned and swapped ones.

    Shape:
        - input: ``(pictures, rows, columns)`` from 0 to 255.
        - output: the probabilities ``(pictures, 9)`` and the distances ``(pictures, 9)`` of the classes: each view
          in each quarter turn, and then any other picture.
    """

    center: Tensor
    whitening: Tensor

    def __init__(
        self, *, least_probability: float = 0.15, most_distance: float = 4.0, only_like_training: bool = True
    ) -> None:
        super().__init__()
        self.least_probability, self.most_distance = least_probability, most_distance
        self.only_like_training = only_like_training
        self.classifier = _classifier().requires_grad_(False)
        self.register_buffer("center", torch.zeros(len(VIEWS), FEATURES))
        self.register_buffer("whitening", torch.zeros(len(VIEWS), FEATURES, FEATURES))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        small = thumbnails(pictures)
        turned_back = torch.stack([_edges(small.rot90(-turn, (1, 2))) for turn in range(TURNS)]).to(self.center.device)
        distances = ((turned_back[None] - self.center[:, None, None]) @ self.whitening[:, None]).square().sum(-1)
        probabilities = self.classifier(turned_back[0]).softmax(1)
        return probabilities, F.pad(distances.flatten(0, 1).T, (0, 1), value=torch.inf)

    def fault(self, picture: Tensor, view: int) -> str | None:
        """What is wrong with ``(rows, columns)`` as the view of this index."""
        if not self.whitening[view].any():
            return None
        (probabilities,), (distances,) = self(picture[None])
        is_near, own = distances <= self.most_distance, view * TURNS
        seen = own if probabilities[own] >= self.least_probability else int(probabilities.argmax())
        if not is_near[seen]:
            unlike = f"does not look like the {VIEWS[view]} chest radiographs that the model was trained on"
            return unlike if self.only_like_training else None
        if seen // TURNS != view:
            return f"looks like a {VIEWS[seen // TURNS]} view"
        return None if seen == own else f"looks {'upside down' if seen % TURNS == 2 else 'turned on its side'}"

    def fit(self, views: Sequence[Tensor]) -> None:
        """``views`` are the ``thumbnails`` of the frontal and of the lateral images."""
        random, count = torch.Generator().manual_seed(0), min(MOST_COPIES, 8 * len(views[0]))
        classes = {OTHER: _edges(torch.cat([_clouds(3 * count, random), _details(views[0], count, random)]))}
        self.whitening.zero_()
        for view, own in enumerate(views):
            if len(own) < LEAST_PICTURES:
                continue
            for turn in range(TURNS):
                classes[view * TURNS + turn] = _edges(_copies(own, count, random).rot90(turn, (1, 2)))
            upright = classes[view * TURNS]
            variances, axes = torch.linalg.eigh(torch.cov(upright.T))
            whitening = axes * (variances + 0.3 * variances.mean()).rsqrt()
            usual = ((upright - upright.mean(0)) @ whitening).square().sum(1).median()
            self.center[view], self.whitening[view] = upright.mean(0), whitening / usual.sqrt()
        if len(classes) > 1:
            self.classifier.load_state_dict(_trained(classes, random).state_dict())


def _classifier() -> nn.Module:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return nn.Sequential(nn.Linear(FEATURES, 96), nn.GELU(), nn.Linear(96, OTHER + 1))


@torch.enable_grad()
def _trained(classes: Mapping[int, Tensor], random: torch.Generator) -> nn.Module:
    features = torch.cat(list(classes.values()))
    numbers = torch.cat([torch.full((len(own),), number) for number, own in classes.items()])
    batches = torch.cat([torch.randperm(len(numbers), generator=random) for _ in range(EPOCHS)]).split(BATCH)
    classifier = _classifier()
    optimizer = torch.optim.AdamW(classifier.parameters(), 0.005, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(classifier(features[batch]), numbers[batch]).backward()
        optimizer.step()
        schedule.step()
    return classifier


def _edges(small: Tensor) -> Tensor:
    """For each cell of a grid: which way its edges face, which way they run, and its brightness."""
    across, down = small[:, 1:-1, 2:] - small[:, 1:-1, :-2], small[:, 2:, 1:-1] - small[:, :-2, 1:-1]
    across, down = (part / (torch.hypot(across, down) + 0.02) for part in (across, down))
    grey = (small - small.mean((1, 2), keepdim=True)) / (small.std((1, 2), keepdim=True) + 1e-6)
    maps = torch.stack([across, down, across**2 - down**2, 2 * across * down, 0.3 * grey[:, 1:-1, 1:-1]], 1)
    return F.adaptive_avg_pool2d(maps, CELLS).flatten(1)


def _copies(small: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Slightly moved, stretched and tilted. Half are mirrored, since a lateral view may face either way."""
    moves = torch.eye(2, 3) + 0.06 * torch.randn(count, 2, 3, generator=random)
    moves[:, :, :2] += 0.15 * torch.randn(count, 1, 1, generator=random) * torch.tensor([[0, -1], [1, 0]])
    moves[::2, 0] *= -1
    return _moved(small, moves, random)


def _details(small: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Small parts in any turn, which stand for other parts of the body."""
    moves = torch.randn(count, 2, 3, generator=random).clamp(-2, 2) * torch.tensor([0.25, 0.25, 0.3])
    details = _moved(small, moves, random)
    details = details - details.amin((1, 2), keepdim=True)
    return details / (details.amax((1, 2), keepdim=True) + 1e-6)


def _moved(small: Tensor, moves: Tensor, random: torch.Generator) -> Tensor:
    drawn = small[torch.randint(len(small), (len(moves),), generator=random), None]
    return F.grid_sample(drawn, F.affine_grid(moves, list(drawn.shape), False), "bilinear", "border", False)[:, 0]


def _clouds(count: int, random: torch.Generator) -> Tensor:
    """Noise whose power falls with the frequency, as that of photographs does. Half have patches with sharp edges."""
    steps = torch.fft.fftfreq(SIDE + SIDE // 3)
    frequency = torch.hypot(steps[:, None], steps) + 0.01
    waves = torch.randn(count, *frequency.shape, dtype=torch.cfloat, generator=random)
    clouds = torch.fft.ifft2(waves / frequency ** (1 + 1.5 * torch.rand(count, 1, 1, generator=random))).real
    clouds = clouds[:, :SIDE, :SIDE] / clouds.std((1, 2), keepdim=True)
    clouds[::2] += 2 * (5 * clouds[::2].roll(1, 0)).tanh()
    clouds = clouds - clouds.amin((1, 2), keepdim=True)
    return clouds / clouds.amax((1, 2), keepdim=True)

"""Couplet's own networks and patch models in PyTorch, in float32, on any of its devices."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from . import csl_numpy
from .arrays import Indices, Stage, Weights
from .network import ACTIVITY, GAIN, WINDOW, Network

# From N x H x W bytes to the same, on one device.
Model = Callable[[Tensor], Tensor]


def network(own: Network, device: str) -> Model:
    """With channels last, which is fastest on CPUs and on tensor cores."""

    def moved(weights: object, biases: object) -> tuple[Tensor, Tensor]:
        kernel = torch.as_tensor(weights, device=device).to(memory_format=torch.channels_last)
        return kernel, torch.as_tensor(biases, device=device)

    embed, enlarge, base = (moved(*layer) for layer in (own.embed, own.enlarge, own.base))
    blocks = [(moved(*spatial), moved(*pointwise)) for spatial, pointwise in own.blocks]
    positions = None if own.positions is None else moved(own.positions, 0)[0]

    def apply(small: Tensor) -> Tensor:
        levels = small[:, None] * (GAIN / 255) - GAIN / 2
        padded = F.pad(levels, [2] * 4, "replicate")
        x = F.conv2d(padded, *embed).contiguous(memory_format=torch.channels_last)
        if positions is not None:
            x += positions
        for spatial, pointwise in blocks:
            x += F.conv2d(F.conv2d(x, *spatial, padding=1).relu_(), *pointwise)
        above, below = (F.max_pool2d(sign * padded, WINDOW, 1) - sign * levels for sign in (1, -1))
        share = (ACTIVITY * torch.maximum(above, below)).clamp_(max=1)
        values = F.conv2d(padded, *base).addcmul_(share, F.conv2d(x, *enlarge, padding=1))
        return F.pixel_shuffle((values * (255 / GAIN) + 128).clamp_(0, 255).byte(), own.scale)[:, 0]

    return apply


def patches(model: Weights, device: str) -> Model:
    """The NumPy peer's products, over all patches at once."""
    packed = csl_numpy.pack(model)
    gather, offset, decode, mean, *products = (
        torch.tensor(own, device=device)
        for own in (packed.gather, packed.offset, packed.decode, packed.mean, *packed.products)
    )
    down, across, components, _ = offset.shape

    def apply(small: Tensor) -> Tensor:
        count = len(small)
        codes = F.pad(small.flatten(1).T.float(), [0, 0, 0, 1], value=1)[gather]
        for product in products:
            codes = product @ codes
        if components > 1:
            white, mapped = codes.view(down, across, components, 2, -1, count).unbind(3)
            posterior = (offset - 0.5 * white.square().sum(3)).softmax(2)
            codes = (posterior[:, :, :, None] * mapped).sum(2)
        codes = F.pad(codes, [0, 0, 0, 0, 1, 1, 1, 1])
        around = [codes[y : y + down + 1, x : x + across + 1] for x in (0, 1) for y in (0, 1)]
        cells = (torch.cat(around, 2).mT @ decode).add_(mean).clamp_(0, 255).byte()
        cells = cells.view(down + 1, across + 1, count, *packed.cell).permute(2, 0, 3, 1, 4)
        return cells.reshape(count, (down + 1) * int(packed.cell[0]), -1)

    return apply


def load(stages: list[Stage], device: str) -> Model:
    """From a model file's stages."""
    if stages[0]["stage"] == "project":
        return patches(csl_numpy.from_stages(*stages), device)
    return network(Network.of(stages), device)


def train_patches(
    small: Tensor, large: Tensor, components: int, dim: int, patch: Indices
) -> Weights:
    """`csl_numpy.train` with its products over samples on the pictures' device."""
    sides, sizes = (small, large), (patch, patch * large.shape[1] // small.shape[1])
    columns = [side.flatten(1).T / 255 for side in sides]
    means = [own.mean(1, keepdim=True) for own in columns]
    x, y = (
        (own - mean)[torch.as_tensor(csl_numpy.windows(side.shape[1:], size), device=own.device)]
        for own, mean, side, size in zip(columns, means, sides, sizes, strict=True)
    )
    # Small factorisations are quicker on the host.
    left, _, right = torch.linalg.svd((x @ y.mT).cpu(), full_matrices=False)
    bases = left.mT[:, :dim], right[:, :dim]
    codes = torch.stack([bases[0].to(x.device) @ x, bases[1].to(x.device) @ y], 1)
    codes = F.pad(codes, [0, 0, 0, 1], value=1)[:, :, None]

    joint = codes.flatten(1, 3)
    centres = joint[..., torch.as_tensor(csl_numpy.first_centres(len(small), components))].mT
    nearest = (centres.square().sum(-1, keepdim=True) - 2 * centres @ joint).argmin(1)
    weights = F.one_hot(nearest, components).mT.float()
    for _ in range(csl_numpy.EM_ROUNDS if components > 1 else 0):
        moments = ((codes * weights[:, None, :, None]).flatten(2, 3) @ codes[:, :, 0].mT).unflatten(
            2, (components, -1)
        )
        whiten, offset = (
            torch.as_tensor(own, device=x.device)
            for own in csl_numpy.gaussians(moments.cpu().numpy())
        )
        white = (whiten @ codes[:, :, 0]).unflatten(2, (components, -1))
        weights = (offset[..., None] - 0.5 * white.square().sum((1, 3))).softmax(1)

    joint = torch.cat([codes[:, 0, :, :dim], codes[:, 1]], 2)
    model = csl_numpy.transforms(((joint * weights[:, :, None]) @ joint.mT).cpu().numpy())
    for name, basis, mean in zip("xy", bases, means, strict=True):
        model |= {f"p_{name}": basis.numpy(), f"mean_{name}": mean[:, 0].cpu().numpy()}
    shapes = [list(side.shape[1:]) for side in sides] + [size.tolist() for size in sizes]
    return model | {"shapes": torch.tensor(shapes).numpy()}

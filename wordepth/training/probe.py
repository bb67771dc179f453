"""A small head on a large frozen ViT. It knows depth better than the model does, and a CPU can fit it in minutes."""

from collections.abc import Sequence

import msgspec
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from wordepth.config import Grid
from wordepth.data.samples import Sample
from wordepth.model.framing import Framing
from wordepth.model.lora import merge_lora
from wordepth.model.vit import Vit, start_at_zero
from wordepth.training.augment import as_frames
from wordepth.training.frame_store import FrameStore
from wordepth.training.losses import depth_loss, log_error
from wordepth.training.optimiser import set_rates
from wordepth.training.recipe import Augmentation, LossConfig, ProbeConfig, Recipe
from wordepth.training.views import Views, beside
from wordepth_runtime.frames import COLOUR_MATRICES

_BATCH = 8
_CELLS_A_PATCH = 4
# Frames are drawn this much larger than the grid, as a camera's are.
_FRAME_SCALE = 2
# The ViT is what takes the time, so it sees each frame just twice: whole, and as a mirrored crop.
_VIEWS = (
    Augmentation(flip=0, rotated_share=0, min_crop=1, border_kept_share=0),
    Augmentation(flip=1, min_crop=0.7, border_kept_share=0),
)
_LOSS = LossConfig(form="absolute")
# The class token names the frame, so it is weighted down to make learning frames by heart harder.
_SCENE_WEIGHT = 0.3


class Head(nn.Module):
    """From tokens, [N, 1 + patches, channels], to log depth less the prior, at several cells a patch."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, examples: Tensor, width: int) -> None:
        super().__init__()
        # For the class token and for patches. A few of DINOv2's channels are huge, and would drown the rest.
        kinds = examples[:, 0].float(), examples[:, 1:].flatten(0, 1).float()
        self.register_buffer("mean", torch.stack([kind.mean(0) for kind in kinds]))
        self.register_buffer("deviation", torch.stack([kind.std(0, correction=0) + 1e-3 for kind in kinds]))
        self.scene, self.patch = (nn.Linear(examples.shape[2], width) for _ in kinds)
        self.place = nn.Conv2d(2, width, 1)
        residuals = [
            nn.Sequential(nn.GELU(), nn.Conv2d(width, width, 3, padding=1), nn.GELU(), nn.Conv2d(width, width, 1))
            for _ in range(2)
        ]
        self.residuals = nn.ModuleList(residuals)
        self.cells = nn.Conv2d(width, _CELLS_A_PATCH**2, 3, padding=1, padding_mode="replicate")
        for layer in (self.scene, self.cells, *(residual[-1] for residual in residuals)):
            start_at_zero(layer)

    def forward(self, tokens: Tensor, shape: tuple[int, int]) -> Tensor:
        scene, patches = (
            (kind - mean.to(kind)) / deviation.to(kind)
            for kind, mean, deviation in zip((tokens[:, :1], tokens[:, 1:]), self.mean, self.deviation, strict=True)
        )
        features = (self.patch(patches) + _SCENE_WEIGHT * self.scene(scene)).transpose(1, 2).unflatten(2, shape)
        axes = [torch.linspace(-1, 1, count, device=tokens.device) for count in shape]
        features = features + self.place(torch.stack(torch.meshgrid(axes, indexing="ij"))[None])
        for residual in self.residuals:
            features = features + residual(features)
        return functional.pixel_shuffle(self.cells(features), _CELLS_A_PATCH).float()


class Probe:
    def __init__(self, config: ProbeConfig, measured: Sequence[Sample], recipe: Recipe, device: torch.device) -> None:
        self.config, self._recipe, self._device = config, recipe, device
        self._model = msgspec.structs.replace(recipe.model, zoom_exponent=1.0)
        self._dtype = torch.float32 if recipe.precision == "no" else torch.bfloat16
        backbone = Vit(config.network)
        merge_lora(backbone)
        self._backbone = backbone.eval().to(device, self._dtype)
        self._fit(measured)

    def grid(self, width: int, height: int) -> Grid:
        return self.config.network.grid(width / height, "medium")

    def _fit(self, samples: Sequence[Sample]) -> None:
        random = np.random.default_rng(self._recipe.seed)
        torch.manual_seed(self._recipe.seed)
        chosen = [samples[index] for index in random.permutation(len(samples))[: self.config.max_frames]]
        grid = self.grid(self._model.camera.width, self._model.camera.height)
        tokens, truth, log_zoom = self._examples(chosen, grid, random)
        self._head = Head(tokens[:: 1 + len(tokens) // 128], self.config.network.widths[0]).to(self._device)
        batches = torch.cat([torch.randperm(len(tokens)) for _ in range(self.config.epochs)]).split(_BATCH)
        group = {"params": self._head.parameters(), "peak_lr": self.config.rate}
        optimiser = torch.optim.AdamW([group], weight_decay=0.1, fused=True)
        for step, batch in enumerate(tqdm(batches, "Fitting the probe", leave=False)):
            set_rates(optimiser, self._recipe, step, len(batches))
            log_depth = self._log_depth(tokens[batch].to(self._device), grid) + log_zoom[batch].view(-1, 1, 1, 1)
            error, valid = log_error(log_depth, truth[batch], self._model.depth_range, _LOSS)
            optimiser.zero_grad()
            torch.autograd.backward(depth_loss(error, valid, _LOSS))
            optimiser.step()

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        """Log depth, [N, 1, h, w], of photographs that have one `grid`, taken for the training camera's."""
        grid = self.grid(*images[0].size)
        framing, (height, width) = Framing(self._model, grid).to(self._device), (_FRAME_SCALE * side for side in grid)
        # A slight stretch, because the head has never seen padding.
        frames = torch.tensor(np.array([image.resize((width, height)) for image in images]), device=self._device)
        focal = self._model.camera.focal_for(width, height) / max(width, height)
        log_zoom = framing.log_zoom(torch.tensor(focal), height, width).item()
        return self._log_depth(self._tokens(frames, framing), grid).cpu() + log_zoom

    def _examples(
        self, samples: Sequence[Sample], grid: Grid, random: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each view's tokens, kept in the host's memory, with its truth and its zoom."""
        framing, (height, width) = Framing(self._model, grid).to(self._device), (_FRAME_SCALE * side for side in grid)
        cells = [_CELLS_A_PATCH * side // self.config.network.patch for side in grid]
        store, parts = FrameStore(samples, self._recipe, self._device, 1, 0, _BATCH), []
        for batch in tqdm(torch.arange(len(samples)).split(_BATCH), "Reading frames for the probe", leave=False):
            frames = [store.request(index).result() for index in batch.tolist()]
            for settings in _VIEWS:
                views = Views(frames, width / height, settings, random)
                tokens = self._tokens(as_frames(views.images(height, width)), framing).cpu()
                parts.append((tokens, views.depths(*cells), framing.log_zoom(views.focal, height, width)))
        tokens, truth, log_zoom = (torch.cat(part) for part in zip(*parts, strict=True))
        return tokens, truth, log_zoom

    @torch.no_grad()
    def _tokens(self, frames: Tensor, framing: Framing) -> Tensor:
        pixels = framing.to_grid(frames, beside(frames, COLOUR_MATRICES["rgb8"]), frames.shape[1], frames.shape[2])
        return torch.cat([functional.layer_norm(t, t.shape[2:]) for t in self._backbone(pixels.to(self._dtype))], 2)

    def _log_depth(self, tokens: Tensor, grid: Grid) -> Tensor:
        patch = self.config.network.patch
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            return self._head(tokens, (grid.height // patch, grid.width // patch)) + self._model.log_depth_prior

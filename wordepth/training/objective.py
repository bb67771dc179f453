"""The paper's two kinds of step. The branch that a step freezes gets no gradient, so the optimiser passes it over."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wordepth.config import Grid
from wordepth.model import WorDepth
from wordepth.training.batches import Batch
from wordepth.training.losses import depth_loss, kl_divergence, log_error, scale_invariant_loss
from wordepth.training.recipe import LossConfig, Recipe
from wordepth.training.robot_losses import caption_loss, map_losses


class Objective(nn.Module):
    """A module, because data-parallel training has to see the whole step as one forward pass."""

    def __init__(self, model: WorDepth, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe

    def forward(self, batch: Batch) -> Tensor:
        return self._text_loss(batch) if batch.is_text_step else self._image_loss(batch)

    def _text_loss(self, batch: Batch) -> Tensor:
        prior = self.model.text_vae(batch.features)
        grid = Grid(*batch.truth.shape[2:])
        noise = torch.randn(len(prior.mu), *self.model.noise_shape(grid), device=prior.mu.device)
        error, valid = self._error(self.model.generate(prior, noise, grid), batch)
        divergence = kl_divergence(prior.mu.float(), prior.sigma.float())
        weights = self.recipe.loss
        form = LossConfig(form="paper", gamma=0) if weights.text_mean_square else weights
        return scale_invariant_loss(error, valid, form) + weights.text_kl_weight * divergence

    def _image_loss(self, batch: Batch) -> Tensor:
        weights, joint = self.recipe.loss, self.recipe.text_ratio == 0 or self.model.config.robot
        with torch.set_grad_enabled(joint):
            prior = self.model.text_vae(batch.features)
        if robot := batch.robot:
            epsilon, skips, _ = self.model.robot_sample(batch.pixels, prior, robot.told)
            log_depth, maps = self.model.robot_decode(prior.pick(epsilon), skips, prior.mu, robot.told)
            log_depth = functional.interpolate(log_depth, batch.truth.shape[2:], mode="bilinear")
        else:
            log_depth, epsilon = self.model(batch.pixels, prior)
        error, valid = self._error(log_depth + batch.log_zoom.view(-1, 1, 1, 1), batch)
        deviation, mean = torch.std_mean(epsilon.float(), dim=(0, 2, 3))
        loss = depth_loss(error, valid, weights) + weights.image_kl_weight * kl_divergence(mean, deviation)
        if joint:
            loss = loss + weights.text_kl_weight * kl_divergence(prior.mu.float(), prior.sigma.float())
        if robot:
            loss = loss + map_losses(maps, error, valid, batch.truth, robot.void, robot.true)
        if robot and robot.lesson:
            features, heights = robot.lesson
            loss = loss + weights.caption_weight * caption_loss(
                self.model.caption_head.read(self.model.text_vae(features).mu), heights
            )
        return loss

    def _error(self, log_depth: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        return log_error(log_depth, batch.truth, self.model.config.depth_range, self.recipe.loss)

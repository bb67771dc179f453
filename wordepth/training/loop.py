"""The training loop, for one process or for several under `torchrun`."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from tqdm import tqdm

from wordepth.calibrate.floor import with_mounts
from wordepth.data.samples import Sample
from wordepth.model import WorDepth
from wordepth.model.checkpoint import identity, load_checkpoint, save_checkpoint
from wordepth.model.predictor import TorchPredictor
from wordepth.model.vit import Vit
from wordepth.scoring.evaluate import evaluate
from wordepth.training.batches import Batches, Loading
from wordepth.training.captions import all_captions
from wordepth.training.curves import Curves
from wordepth.training.doubts import fit_doubts
from wordepth.training.objective import Objective
from wordepth.training.optimiser import make_optimiser, set_rates
from wordepth.training.preparation import check_captions, check_files
from wordepth.training.recipe import Recipe
from wordepth.training.run_folder import RunFolder
from wordepth.training.teacher import label_photos

_STEPS_A_REPORT = 20


class TrainingData(NamedTuple):
    measured: Sequence[Sample]
    validation: Sequence[Sample]
    photos: Sequence[Sample] = ()
    teacher: WorDepth | None = None
    views: Sequence[Sample] = ()
    # Photographs for a robot's doubts alone.
    outdoors: Sequence[Sample] = ()
    indoors: Sequence[Sample] = ()

    @property
    def everything(self) -> list[Sample]:
        return [*self.measured, *self.validation, *self.photos, *self.views]

    def description(self) -> dict[str, Any]:
        listing = hashlib.sha256("\n".join(f"{sample.name} {sample.caption}" for sample in self.everything).encode())
        teacher = self.teacher and identity(self.teacher)
        return {"frames": len(self.measured), "data": listing.hexdigest(), "teacher": teacher}


def train(model: WorDepth, recipe: Recipe, data: TrainingData, out: Path, threads: int, cache_gigabytes: float) -> None:
    """Train `model` in the folder `out`, going on from where an earlier run of the same job stopped."""
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=recipe.precision,
        # Each step leaves one branch out.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    torch.backends.cuda.enable_cudnn_sdp(False)  # It compiles anew for each of the many grids.
    rank, processes, leads = accelerator.process_index, accelerator.num_processes, accelerator.is_main_process
    device, run = accelerator.device, RunFolder(out)
    description = {"recipe": recipe, **data.description(), "processes": processes}
    objective = Objective(model, recipe).to(device)
    check_files(data.everything[rank::processes], recipe.model.depth_range)
    check_captions(data.everything)
    with accelerator.main_process_first():
        run.claim(description)
        features = run.clip_features(recipe.model.text, all_captions(data.everything, recipe))
        photos = (
            label_photos(data.photos, data.teacher, data.measured, recipe, run.labels, device) if data.teacher else ()
        )

    measured = with_mounts(data.measured) if recipe.model.robot else data.measured
    if isinstance(backbone := model.sampler.backbone, Vit):
        backbone.frozen_blocks = recipe.frozen_blocks
    optimiser = make_optimiser(model, recipe)
    progress = run.restore_state(model, optimiser)
    loss_of, optimiser = accelerator.prepare(objective, optimiser)
    if accelerator.scaler and progress.scaler:
        accelerator.scaler.load_state_dict(progress.scaler)
    batches = Batches(
        measured,
        features,
        recipe,
        views=data.views,
        photos=photos,
        loading=Loading(device, threads, cache_gigabytes),
        rank=rank,
        processes=processes,
    )
    curves = Curves(out / "curves" if leads else None, progress.step + 1)
    steps = range(progress.step, len(batches))
    bar = tqdm(steps, "Training", len(batches), initial=progress.step, unit="step", disable=not leads, mininterval=2)
    learned = [parameter for group in optimiser.param_groups for parameter in group["params"]]

    loss_of.train()
    for step in bar:
        batch = batches[step]
        set_rates(optimiser, recipe, step, len(batches))
        loss = loss_of(batch)
        accelerator.backward(loss)
        if recipe.max_gradient_norm:
            accelerator.clip_grad_norm_(learned, recipe.max_gradient_norm)
        optimiser.step()
        optimiser.zero_grad()
        progress.step = step + 1

        curves.add_loss("loss/text" if batch.is_text_step else "loss/image", progress.step, loss)
        finished = progress.step == len(batches)
        validates = data.validation and (finished or progress.step % recipe.validate_every == 0)
        saves = finished or progress.step % recipe.save_every == 0
        if validates or saves or progress.step % _STEPS_A_REPORT == 0:
            bar.set_postfix(loss=f"{curves.read_losses():.3f}", refresh=False)
            curves.add("learning_rate", progress.step, optimiser.param_groups[0]["lr"])
        if leads and validates:
            measure = partial(TorchPredictor(model.eval(), features).measure, ignore_doubt=True)
            scores = evaluate(measure, data.validation, use_focal=recipe.use_focal, use_mount=recipe.model.robot)
            model.train()
            for name, score in scores.items():
                curves.add(f"validation/{name}", progress.step, score)
            bar.write(f"step {progress.step}: validation d1 {scores['d1']:.4f}, abs_rel {scores['abs_rel']:.4f}")
            if progress.improves(scores["abs_rel"]):
                progress.best_abs_rel, progress.best_step = scores["abs_rel"], progress.step
                save_checkpoint(model, run.best)
        if leads and saves:
            progress.scaler = accelerator.scaler.state_dict() if accelerator.scaler else {}
            save_checkpoint(model, run.last)
            run.save_state(model, optimiser, progress)
            curves.flush()
    curves.close()
    if leads and recipe.model.robot and recipe.doubt_frames:
        for path in (run.last, run.best) if data.validation else (run.last,):
            if path == run.last or progress.best_step != progress.step:
                model = model if path == run.last else load_checkpoint(path).to(device)
                fit_doubts(model.eval(), [measured, data.views, data.indoors], data.outdoors, recipe)
            save_checkpoint(model, path)
    if leads:
        print(
            f"The final weights are {run.last}"
            + (f", and the best in validation {run.best}" if data.validation else "")
        )
    accelerator.wait_for_everyone()
    accelerator.end_training()

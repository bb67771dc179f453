"""The training loop, for one process or for several under `torchrun`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from wordepth.checkpoint import save_checkpoint
from wordepth.data.samples import Sample
from wordepth.evaluate import evaluate
from wordepth.model import WorDepth
from wordepth.predictor import TorchPredictor
from wordepth.training.batches import Batches
from wordepth.training.objective import Objective
from wordepth.training.optimiser import make_optimiser, set_rates
from wordepth.training.preparation import check_captions, check_files
from wordepth.training.recipe import Recipe
from wordepth.training.run_folder import RunFolder
from wordepth_runtime.errors import WordepthError


def train(
    model: WorDepth,
    recipe: Recipe,
    samples: Sequence[Sample],
    validation: Sequence[Sample],
    out: Path,
    workers: int = 0,
) -> None:
    """Train `model` in the folder `out`, going on from where an earlier run of the same job stopped."""
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=recipe.precision,
        # Each step leaves one branch out.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    rank, processes, leads = accelerator.process_index, accelerator.num_processes, accelerator.is_main_process
    everything, run = [*samples, *validation], RunFolder(out)
    check_files(everything[rank::processes], recipe.model.depth_range)
    check_captions(everything)
    with accelerator.main_process_first():
        listing = hashlib.sha256("\n".join(f"{sample.name} {sample.caption}" for sample in everything).encode())
        run.claim({"recipe": recipe, "frames": len(samples), "data": listing.hexdigest(), "processes": processes})
        generic = recipe.model.generic_caption
        features = run.clip_features(recipe.model.text, [generic, *(s.caption or generic for s in everything)])

    optimiser = make_optimiser(model.to(accelerator.device), recipe)
    progress = run.restore_state(model, optimiser)
    objective, optimiser = accelerator.prepare(Objective(model, recipe), optimiser)
    if accelerator.scaler and progress.scaler:
        accelerator.scaler.load_state_dict(progress.scaler)
    batches = Batches(samples, features, recipe, rank, processes)
    steps = range(progress.step, len(batches))
    loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers)
    curves = SummaryWriter(out / "curves", purge_step=progress.step + 1) if leads else None
    bar = tqdm(loader, "Training", len(batches), initial=progress.step, unit="step", disable=not leads, mininterval=2)

    objective.train()
    for batch, step in zip(bar, steps, strict=True):
        # Noise and stochastic depth then repeat in a resumed run.
        torch.manual_seed((recipe.seed * len(batches) + step) * processes + rank)
        set_rates(optimiser, recipe, step, len(batches))
        loss = objective(send_to_device(batch, accelerator.device))
        if not loss.isfinite():
            raise WordepthError(f"the loss is not finite at step {step}; lower the learning rates or set precision=no")
        accelerator.backward(loss)
        if recipe.max_gradient_norm:
            accelerator.clip_grad_norm_(model.parameters(), recipe.max_gradient_norm)
        optimiser.step()
        optimiser.zero_grad()
        progress.step = step + 1
        if curves is None:
            continue

        curves.add_scalar("loss/text" if batch.is_text_step else "loss/image", loss.item(), progress.step)
        curves.add_scalar("learning_rate", optimiser.param_groups[0]["lr"], progress.step)
        if not batch.is_text_step:
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        finished = progress.step == len(batches)
        if validation and (finished or progress.step % recipe.validate_every == 0):
            scores = evaluate(TorchPredictor(model.eval(), features), validation, generic, use_focal=recipe.use_focal)
            model.train()
            for name, score in scores.items():
                curves.add_scalar(f"validation/{name}", score, progress.step)
            bar.write(f"step {progress.step}: validation d1 {scores['d1']:.4f}, abs_rel {scores['abs_rel']:.4f}")
            if progress.improves(scores["abs_rel"]):
                progress.best_abs_rel = scores["abs_rel"]
                save_checkpoint(model, run.best)
        if finished or progress.step % recipe.save_every == 0:
            progress.scaler = accelerator.scaler.state_dict() if accelerator.scaler else {}
            save_checkpoint(model, run.last)
            run.save_state(model, optimiser, progress)
            curves.flush()
    if curves:
        curves.close()
        print(f"The final weights are {run.last}" + (f", and the best in validation {run.best}" if validation else ""))
    accelerator.wait_for_everyone()
    accelerator.end_training()

"""Write a caption file for each photograph in a folder, where `train` and `eval` look for it."""

import argparse
from pathlib import Path

from wordepth_runtime.errors import WordepthError, raise_together
from wordepth_runtime.files import atomic_path

_IMAGES_A_BATCH = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="searched with its subfolders; 16-bit depth images are left out")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: FOLDER/text")
    parser.add_argument("--overwrite", action="store_true", help="replace the caption files that exist")


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from wordepth.media.images import images_in, is_depth_image, read_image

    if not options.folder.is_dir():
        raise WordepthError(f"the folder {options.folder} does not exist")
    root = options.folder / "rgb" if (options.folder / "rgb").is_dir() else options.folder
    out = options.out or options.folder / "text"
    photographs = [path for path in images_in(root, recursive=True) if not is_depth_image(path)]
    if not photographs:
        raise WordepthError(f"{root} holds no photographs")
    sources: dict[Path, Path] = {}
    for path in photographs:
        other = sources.setdefault((out / path.relative_to(root)).with_suffix(".txt"), path)
        if other != path:
            raise WordepthError(f"{other} and {path} would share one caption file; rename one")
    todo = [target for target in sources if options.overwrite or not target.exists()]

    from wordepth.captions.captioner import Captioner

    captioner, faults = Captioner(), []
    with tqdm(desc="Captioning", total=len(todo), unit="image", delay=1, leave=False) as bar:
        for start in range(0, len(todo), _IMAGES_A_BATCH):
            images = {}
            for target in todo[start : start + _IMAGES_A_BATCH]:
                try:
                    images[target] = read_image(sources[target])
                except WordepthError as error:
                    faults.append(error)
            for target, caption in zip(images, captioner(list(images.values())) if images else [], strict=True):
                with atomic_path(target, durable=False) as scratch:
                    scratch.write_text(f"{caption}\n", encoding="utf-8")
            bar.update(len(images))
    print(f"Wrote {len(todo) - len(faults)} captions to {out}, and kept {len(sources) - len(todo)} that were there")
    raise_together(faults, len(todo))

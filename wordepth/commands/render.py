"""Render training views with exact depth. Repeating the command goes on where it stopped."""

import argparse
from pathlib import Path

from wordepth.commands.common import count
from wordepth_runtime.errors import WordepthError, explained

_MAX_ROOMS, _MAX_VIEWS = 99_999, 99


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--rooms", type=count, default=10, metavar="N", help="procedural rooms (default: %(default)s)")
    source.add_argument(
        "--move", metavar="DATA", help="in place of rooms, show these RGB-D training frames from other positions"
    )
    parser.add_argument("--views", type=count, default=12, metavar="N", help="of each scene (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--furniture",
        type=Path,
        default=Path("/usr/share/sweethome3d/furniture"),
        metavar="DIR",
        help="Sweet Home 3D libraries (default: those of Debian's sweethome3d-furniture)",
    )
    parser.add_argument("--textures", type=Path, metavar="DIR", help="pictures of floors and walls")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="photographs for posters, packets and windows")


def run(options: argparse.Namespace) -> None:
    if options.rooms > _MAX_ROOMS or options.views > _MAX_VIEWS or options.seed < 0:
        raise WordepthError(f"--rooms is at most {_MAX_ROOMS}, --views at most {_MAX_VIEWS}, and --seed is from 0 up")
    from wordepth.data.layouts import DataSource, find_photos, find_samples

    with explained('rendering needs its extra: pip install ".[render]"', ImportError):
        from wordepth.rooms.folder import write_views
        from wordepth.rooms.furniture import Furniture
        from wordepth.rooms.jobs import moved_jobs, room_jobs
        from wordepth.rooms.textures import Textures

    if options.move:
        jobs = moved_jobs(find_samples(DataSource(options.move), "train"), options.views, options.seed)
    else:
        surfaces, pictures = (
            [photo.image for photo in find_photos(folder)] if folder else []
            for folder in (options.textures, options.pictures)
        )
        textures = Textures(surfaces, pictures)
        jobs = room_jobs(options.rooms, options.views, options.seed, Furniture(options.furniture, textures), textures)
    folders = {name: getattr(options, name) for name in ("move", "furniture", "textures", "pictures")}
    settings = {name: folder and str(Path(folder).resolve()) for name, folder in folders.items()}
    written = write_views(options.out, settings | {"views": options.views, "seed": options.seed}, jobs)
    print(f"{options.out} holds {written} views")

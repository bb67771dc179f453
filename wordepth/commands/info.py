"""Show which back ends work on this machine and why the others do not, and what a bundle holds."""

import argparse
import platform
from pathlib import Path

from wordepth.commands.common import BUNDLE_HELP
from wordepth_runtime import DepthEstimator, Mount, WordepthError
from wordepth_runtime.backends import BACKENDS, why_unavailable
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.bundle import Bundle, named_bundle
from wordepth_runtime.camera import Camera
from wordepth_runtime.stored_captions import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", nargs="?", type=Path, help=f"{BUNDLE_HELP}: check it, and try it on each back end")


def run(options: argparse.Namespace) -> None:
    _show("Machine", _machine())
    bundle = Bundle(options.bundle) if options.bundle else None
    if bundle:
        _show(f"Bundle {named_bundle(options.bundle)}", _contents(bundle))
        _show("Files, which all match their hashes", _files(bundle))
    verdicts = {name: _verdict(name, bundle) for name in BACKENDS}
    _show("Back ends", {name: f"{'yes' if works else 'no'}: {why}" for name, (works, why) in verdicts.items()})
    if not any(works for works, _ in verdicts.values()):
        raise WordepthError("no back end works here")


def _show(heading: str, rows: dict[str, str]) -> None:
    print(heading, *(f"  {name:17}{value}" for name, value in rows.items()), sep="\n")


def _machine() -> dict[str, str]:
    from importlib.metadata import distributions

    wanted = ("wordepth", "numpy", "onnxruntime", "tensorrt", "cuda-bindings")
    # The first on the path is the one that is imported.
    versions = {package.name: package.version for package in reversed(list(distributions()))}
    return {
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "GPU": gpu_name() or "none",
        "packages": ", ".join(
            f"{name} {versions[name]}" for name in sorted(filter(None, versions)) if name.startswith(wanted)
        ),
    }


def _contents(bundle: Bundle) -> dict[str, str]:
    manifest = bundle.manifest
    caption = "a caption" if manifest.text_graph else "a stored caption"
    return {
        "format": str(manifest.format_version),
        "checkpoint": f"{manifest.checkpoint_name} ({manifest.checkpoint_id[:12]})",
        "precision": manifest.precision + (f" for GPUs, {manifest.cpu.precision} for CPUs" if manifest.cpu else ""),
        "takes": ", ".join([caption, "a lens", *["points"] * manifest.takes_points, *["a mount"] * manifest.robot]),
        "gives": "depth, an error bound and doubts" if manifest.robot else "depth",
        "detail": f"{manifest.detail}: a grid of {manifest.grid}, for frames shaped like {manifest.frame}",
        "depth range": "{:g} to {:g} m".format(*manifest.depth_range),
        "camera": _lens(manifest.camera),
        "training camera": _lens(manifest.training_camera),
        "mount": _mount(manifest.mount) if manifest.mount else "none stored",
        "scale": f"{manifest.scale:.4g}",
        "generic caption": repr(manifest.generic_caption),
        "stored captions": "; ".join(summary(bundle.latents())),
    }


def _lens(camera: Camera) -> str:
    return f"{camera.field_of_view:.0f} degrees across ({camera.focal:.1f} pixels at {camera.width}x{camera.height})"


def _mount(mount: Mount) -> str:
    return f"{mount.height:.3f} m high, with a pitch of {mount.pitch:.1f} and a roll of {mount.roll:.1f} degrees"


def _files(bundle: Bundle) -> dict[str, str]:
    return {
        bundle.verified_path(name).name: f"{entry.bytes / 1e6:6.1f} MB" for name, entry in bundle.manifest.files.items()
    }


def _verdict(name: str, bundle: Bundle | None) -> tuple[bool, str]:
    if reason := why_unavailable(name, bundle):
        return False, reason
    if bundle is None:
        return True, "installed; name a bundle to try it"
    try:
        if name == "tensorrt" and not _has_engines(bundle):  # Opening the bundle would build them, for minutes.
            return True, f"installed, with no engines for this bundle yet; `wordepth build {bundle.folder}` makes them"
        DepthEstimator(bundle.folder, name).close()
    except WordepthError as error:
        return False, str(error)
    return True, "it reproduces the bundle's reference depth"


def _has_engines(bundle: Bundle) -> bool:
    from wordepth_runtime.backends.engine_cache import EngineCache
    from wordepth_runtime.backends.engine_compiler import load_tensorrt, version_of

    cache = EngineCache(bundle, gpu_name(), version_of(load_tensorrt()))
    return all(cache.record(graph) for graph in bundle.manifest.graphs)

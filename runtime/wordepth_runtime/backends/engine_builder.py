"""Builds a bundle's engines, and lets none be used before it has matched the reference on this device."""

import logging
import math
from contextlib import closing
from typing import Any

from wordepth_runtime.backends.engine_cache import Check, EngineCache, EngineRecord
from wordepth_runtime.backends.engine_chain import EngineChain
from wordepth_runtime.backends.engine_compiler import compile_graph, load_tensorrt, version_of
from wordepth_runtime.backends.engine_profile import Profile
from wordepth_runtime.backends.gpu import gpu_name
from wordepth_runtime.bundle import Bundle
from wordepth_runtime.comparison import difference_from_reference, latent_difference
from wordepth_runtime.errors import WordepthError

# The sampler is judged by the depth that it leads to, so the decoder is proven first.
_BUILD_ORDER = ("text_vae", "decoder", "sampler")
_log = logging.getLogger("wordepth")


def build_engines(bundle: Bundle, profile: Profile | None = None) -> tuple[EngineCache, dict[str, EngineRecord]]:
    """Build what is missing, damaged or of another profile. With no profile, the last one built stays.

    Without a GPU this only proves that the graphs compile: the engines are recorded as unchecked.
    """
    if bundle.manifest.precision == "int8":
        raise WordepthError(
            "an INT8 bundle runs on the CPU only, so it has no engines; for a GPU, run wordepth-export without --int8"
        )
    trt = load_tensorrt()
    cache = EngineCache(bundle, gpu_name(), version_of(trt))
    _, records = _usable(cache, profile)
    if len(records) < len(bundle.manifest.graphs):  # A complete cache may be read-only, so lock only to build.
        with cache.locked():
            profile, records = _usable(cache, profile)
            for graph in sorted(bundle.manifest.graphs, key=_BUILD_ORDER.index):
                records[graph] = records.get(graph) or _build(trt, cache, graph, profile)
    return cache, records


def _usable(cache: EngineCache, profile: Profile | None) -> tuple[Profile, dict[str, EngineRecord]]:
    found = {graph: record for graph in cache.bundle.manifest.graphs if (record := cache.record(graph))}
    last_built = found.get("sampler") or found.get("decoder")
    profile = profile or (last_built.profile if last_built else Profile.for_bundle(cache.bundle))
    return profile, {
        graph: record for graph, record in found.items() if record.profile == profile or graph == "text_vae"
    }


def _build(trt: Any, cache: EngineCache, graph: str, profile: Profile) -> EngineRecord:
    reference, tolerance = cache.bundle.reference(), cache.bundle.manifest.tolerance
    path, faults = cache.bundle.graph_path(graph, "tensorrt"), []
    for break_fusions in (False, True):
        plan = compile_graph(trt, path, profile.ranges(reference), break_fusions=break_fusions)
        if cache.gpu is None:
            return cache.store(graph, plan, profile, break_fusions, None)
        difference = _difference(trt, cache, graph, plan, profile)
        if difference <= tolerance:
            return cache.store(graph, plan, profile, break_fusions, Check(difference, tolerance))
        faults.append(f"{difference:.2%} from the reference" if math.isfinite(difference) else "not finite")
        if not break_fusions:
            _log.warning("The %s engine's output is %s; rebuilding it with its fusions broken", graph, faults[0])
    raise WordepthError(
        f"{cache.tensorrt} builds a wrong {graph} engine on the {cache.gpu}: its output is {faults[0]}, and with "
        f"fusions broken {faults[1]}, where {tolerance:.2%} is allowed. Upgrade TensorRT (on a Jetson, JetPack), "
        'export the bundle with --fp32, or run it with the back end "cuda" or "cpu"'
    )


def _difference(trt: Any, cache: EngineCache, graph: str, plan: bytes, profile: Profile) -> float:
    plans = {graph: plan, "decoder": cache.plan("decoder")} if graph == "sampler" else {graph: plan}
    cases = cache.bundle.reference_cases()
    with closing(EngineChain(trt, plans, profile.ranges(cases[0]))) as chain:
        if graph == "text_vae":
            return latent_difference(chain.run(cases[0]), cases[0])
        return difference_from_reference(chain.run, cases, skip=() if graph == "sampler" else ("doubt",))

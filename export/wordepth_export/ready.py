"""Writes the package's ready bundle from its checkpoint: `make ready`."""

from wordepth.captions.words import phrases
from wordepth.commands.common import say
from wordepth.model.checkpoint import SHIPPED, load_checkpoint
from wordepth_export.export import export_bundle
from wordepth_runtime.bundle import READY

_PLACES = phrases(
    """An indoor scene, A room, A small room, A large room, A corridor, A hall, A lobby, An office, A meeting room,
    A classroom, A laboratory, A workshop, A garage, A warehouse, A factory floor, A shop, A hospital room, A kitchen,
    A living room, A dining room, A bedroom, A bathroom"""
)
# One wording for each height that `wordepth.captions.viewpoints` teaches.
_LEVELS = phrases(
    """floor level, ankle height, shin height, knee height, table height, waist height, chest height, eye level,
    ceiling height"""
)
CAPTIONS = [place + ending for place in _PLACES for ending in (".", *(f", seen from {level}." for level in _LEVELS))]

if __name__ == "__main__":
    model = load_checkpoint(SHIPPED)
    report = export_bundle(
        model, READY, name=SHIPPED.stem, precision="int8", captions=CAPTIONS, text_graph=False, on_step=say
    )
    megabytes = sum(file.stat().st_size for file in READY.iterdir()) / 1e6
    print(f"Wrote {READY}: {megabytes:.1f} MB, and {report.main.difference:.2%} from the checkpoint")

"""Writes the package's ready bundle from its checkpoint: `make ready`."""

from wordepth.captions.viewpoints import PLAIN_VIEWPOINTS
from wordepth.commands.common import say
from wordepth.model.checkpoint import SHIPPED, load_checkpoint
from wordepth_export.export import export_bundle
from wordepth_runtime.bundle import READY

CAPTIONS = [viewpoint.caption for viewpoint in PLAIN_VIEWPOINTS]

if __name__ == "__main__":
    model = load_checkpoint(SHIPPED)
    report = export_bundle(
        model, READY, name=SHIPPED.stem, precision="int8", captions=CAPTIONS, text_graph=False, on_step=say
    )
    megabytes = sum(file.stat().st_size for file in READY.iterdir()) / 1e6
    print(f"Wrote {READY}: {megabytes:.1f} MB, and {report.main.difference:.2%} from the checkpoint")

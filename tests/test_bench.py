import json
import re
import sys
from importlib.util import find_spec

import onnx
import pytest

from helpers import ROBOT_BUNDLE, TINY_BUNDLE, difference, error_of, tiny_model
from wordepth.model.checkpoint import save_checkpoint
from wordepth.model.predictor import frame_inputs
from wordepth_bench import features
from wordepth_bench.cli import main
from wordepth_bench.timing import Timing, time_in_turn
from wordepth_bench.torch_rows import rows_for
from wordepth_runtime.bundle import Size, read_manifest


def write_peer(path, shape):
    text = f'<ir_version: 8, opset_import: ["" : 18]> peer (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


def test_the_report_as_a_table_and_as_json(bundle, tmp_path, capsys):
    peer, out = write_peer(tmp_path / "peer.onnx", "N,3,64,64"), tmp_path / "bench.json"
    arguments = ["--runs=3", "--frame=320x240", "--backend=cpu", "--threads=1", "--vs", peer, f"--json={out}"]
    assert main([str(bundle), *arguments]) == 0
    report, table = json.loads(out.read_text()), capsys.readouterr().out
    assert (report["backend"], report["threads"], report["frame"]) == ("cpu", 1, "320x240")
    assert report["grid"] == str(read_manifest(bundle).grid)
    assert list(report["stages"]) == ["prepare", "sampler", "decoder", "finish"]
    for timing in (*map(report.get, ("predict", "guided", "caption_hit", "caption_miss")), *report["stages"].values()):
        assert 0 < timing["p50_ms"] <= timing["p95_ms"] <= timing["p99_ms"]
        assert f"{timing['p99_ms']:.2f}" in table
    assert report["fps"] == pytest.approx(1000 / report["predict"]["mean_ms"])
    [result] = report["peers"]
    assert result["speedup"] == pytest.approx(result["time"]["p50_ms"] / report["predict"]["p50_ms"])
    assert result["inputs"] == ["1x3x64x64 float32"]
    assert (
        (bundle / "sampler.onnx").stat().st_size / 1e6 < report["peak_memory_mb"] < report["peak_memory_with_text_mb"]
    )
    assert report["hardware"]["cpu"] in table
    assert report["versions"]["onnxruntime"] in table


def test_a_peer_runs_in_openvino_too_and_nothing_is_reported_to_intel(tmp_path, capsys):
    if not find_spec("openvino"):
        pytest.skip("needs OpenVINO")
    peer, out = write_peer(tmp_path / "peer.onnx", "N,3,64,64"), tmp_path / "bench.json"
    assert main([str(ROBOT_BUNDLE), "--runs=1", "--backend=cpu", "--vs", peer, "--openvino", f"--json={out}"]) == 0
    ours, theirs = json.loads(out.read_text())["peers"]
    assert (ours["runtime"], theirs["file"], theirs["inputs"]) == (None, peer, ours["inputs"])
    assert re.fullmatch(r"OpenVINO [\d.]+, (f32|bf16|f16)", theirs["runtime"])
    assert f"peer.onnx, {theirs['runtime']}" in capsys.readouterr().out
    assert "openvino_telemetry" not in sys.modules


@pytest.mark.parametrize(("folder", "robot"), [(ROBOT_BUNDLE, True), (TINY_BUNDLE, False)])
def test_each_feature_that_the_bundle_has_is_timed(folder, robot, capsys, monkeypatch):
    small = {name: feature._replace(size=Size(64, 48)) for name, feature in features.FEATURES.items()}
    monkeypatch.setattr(features, "FEATURES", small)
    assert features.main([str(folder), "--runs=1", "--backend=cpu"]) == 0
    rows = dict(re.findall(r"^(.+?) +[\d.]+ ms +([\d.]+)x$", capsys.readouterr().out, re.MULTILINE))
    assert rows["predict"] == "1.00"
    assert "a cloud" in rows
    assert (rows.keys() == small.keys()) == robot


def test_torch_rows_run_the_bundles_own_checkpoint(int8_bundle, tmp_path, capsys):
    arguments = [str(int8_bundle), "--runs=1", "--frame=320x240", f"--json={tmp_path}/bench.json", "--torch"]
    assert main(arguments) == 0
    report = json.loads((tmp_path / "bench.json").read_text())
    eager = report["torch"][0]
    assert eager["name"] in capsys.readouterr().out
    assert eager["speedup"] == pytest.approx(eager["time"]["p50_ms"] / report["predict"]["p50_ms"])
    save_checkpoint(tiny_model(), tmp_path / "other.safetensors")
    assert "is not from" in error_of(main([*arguments, f"{tmp_path}/other.safetensors"]), capsys)


@pytest.mark.gpu
def test_the_fp16_cuda_graph_gives_eager_torchs_depth(photo):
    model = tiny_model(preset="paper-nyu")
    inputs = frame_inputs(model.config, photo) | {"mu": [[0.0] * 8], "sigma": [[1.0] * 8]}
    eager, graphed = rows_for(model, model.config.network.grid(1, "medium"), inputs).values()
    assert 0 < difference(graphed(), eager()) < 5e-3


def test_calls_take_turns_and_the_warm_up_is_left_out(monkeypatch):
    order, clock = [], [0.0]
    monkeypatch.setattr("wordepth_bench.timing.time.perf_counter", lambda: clock[0])

    def call(name, seconds):
        order.append(name)
        clock[0] += seconds if len(order) > 4 else 100

    timings = time_in_turn({"a": lambda: call("a", 1), "b": lambda: call("b", 3)}, 3, "")
    assert order == ["a", "b"] * 5
    assert timings == {"a": Timing(*[1000] * 4), "b": Timing(*[3000] * 4)}
    assert Timing.of([step / 1000 for step in range(101)]) == Timing(50, 95, 99, 50)


def test_json_replaces_only_an_earlier_report(tmp_path, capsys):
    arguments = [str(ROBOT_BUNDLE), "--runs=1", "--frame=40x30", "--backend=cpu", "--json"]
    (tmp_path / "notes.txt").write_text("mine")
    assert "not an earlier report" in error_of(main([*arguments, f"{tmp_path}/notes.txt"]), capsys)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    for _ in range(2):
        assert main([*arguments, f"{tmp_path}/report.json"]) == 0
    assert json.loads((tmp_path / "report.json").read_text())["precision"] == "int8"


def test_bad_peers_get_one_message(tmp_path, capsys):
    (tmp_path / "text.onnx").write_text("not a graph")
    for peer, cause in [
        (tmp_path / "missing.onnx", "does not exist"),
        (tmp_path / "text.onnx", "cannot load"),
        (write_peer(tmp_path / "variable.onnx", "1,3,H,W"), "fixed size"),
    ]:
        assert cause in error_of(main([str(ROBOT_BUNDLE), "--runs=1", "--backend=cpu", f"--vs={peer}"]), capsys)

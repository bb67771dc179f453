import subprocess
import sys
import zipfile

from environments import PACKAGES, ROOT, wheel


def test_the_wheel_holds_every_module_and_the_weights():
    """setuptools leaves out, without a word, a data file that setup.cfg does not list."""
    files = (path.relative_to((ROOT / p).parent) for p in PACKAGES for path in (ROOT / p).rglob("*.*"))
    expected = {path.as_posix() for path in files if "__pycache__" not in path.parts}
    assert "wordepth/weights/indoor.safetensors" in expected
    assert expected <= set(zipfile.ZipFile(wheel()).namelist())


def test_help_waits_for_no_large_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wordepth", "-h"], capture_output=True, text=True
    )
    assert "calibrate" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"av", "onnxruntime", "PIL", "rosbags", "torch", "yaml"}

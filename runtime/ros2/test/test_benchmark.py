import os
import re
import subprocess
import sys


def test_the_benchmark_hears_every_output_of_the_node(probe):
    command = [sys.executable, "-m", "wordepth_bench.node", os.environ["WORDEPTH_ROBOT_BUNDLE"]]
    table = subprocess.check_output([*command, "--frame=64x48", "--runs=1", "--backend=cpu"], text=True)
    rows = re.findall(r"^(.+?) +[\d.]+ ms", table, re.MULTILINE)
    assert rows == ["measure", "node: image, scan", "node: image, scan, error, points"]

from setuptools import setup

PACKAGE = "wordepth_ros"

setup(
    name=PACKAGE,
    version="0.2.0",
    packages=[PACKAGE],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", ["launch/depth.launch.xml"]),
        (f"share/{PACKAGE}/config", ["config/depth.yaml", "config/nav2_costmap.yaml"]),
    ],
    entry_points={"console_scripts": [f"depth_node = {PACKAGE}.node:main"]},
)

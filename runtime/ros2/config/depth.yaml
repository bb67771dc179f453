# The defaults. docs/ros2.md describes each; the rest are arguments of the launch file.
/**:
  ros__parameters:
    backend: auto
    threads: 0
    depth_encoding: 32FC1
    image_geometry: auto
    assume_intrinsics: false
    trust_camera_info: false
    floor_frame: base_footprint
    mount_height: 0.0
    mount_pitch: 0.0
    mount_roll: 0.0
    hand_held: false
    points_from_scan: ""
    points_from_cloud: ""
    points_max_age: 0.2
    fixed_frame: ""
    mask: ""
    ignore_doubt: false
    scan_min_height: 0.1
    scan_max_height: 1.0
    reliable_input: false
    follow_captions: true
    cloud_stride: 1

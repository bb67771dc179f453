<?xml version="1.0"?>
<package format="3">
  <name>wordepth_ros</name>
  <version>0.2.0</version>
  <description>Metric depth, point clouds and obstacle scans from one camera and a line of text</description>
  <!-- The format demands an address. This one is reserved, and reaches no one. -->
  <maintainer email="none@example.invalid">The WorDepth project</maintainer>
  <license>Apache-2.0</license>

  <!-- The wordepth distribution has no rosdep key, and is installed with pip: see docs/ros2.md. -->
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>

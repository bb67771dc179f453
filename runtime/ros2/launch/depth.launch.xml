<launch>
  <arg name="bundle" default="indoor" description="The bundle's folder; by default the ready one"/>
  <arg name="image" default="image" description="The image topic, without /compressed"/>
  <arg name="camera_info" default="" description="Its CameraInfo topic; by default the one beside it"/>
  <arg name="compressed" default="false" description="Subscribe to the image's /compressed topic"/>
  <arg name="caption" default="" description="The first caption; by default the bundle's generic one"/>
  <arg name="namespace" default="wordepth" description="Of the outputs and the caption topic; one for each camera"/>
  <arg name="parameters" default="$(find-pkg-share wordepth_ros)/config/depth.yaml" description="The other parameters"/>

  <node pkg="wordepth_ros" exec="depth_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <!-- Without a type, text is read as YAML, and a caption with a colon would become a mapping. -->
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="caption" value="$(var caption)" type="str"/>
    <param name="camera_info_topic" value="$(var camera_info)" type="str"/>
    <param name="compressed" value="$(var compressed)" type="bool"/>
    <remap from="image" to="$(var image)"/>
  </node>
</launch>

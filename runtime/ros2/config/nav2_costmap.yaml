# A local costmap that is fed by the node's scan, for Nav2 on Humble and Jazzy. Merge it into your Nav2 parameters.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.22
      rolling_window: true
      width: 6
      height: 6
      resolution: 0.05
      update_frequency: 5.0
      publish_frequency: 2.0
      # Keep a lidar in a layer of its own, or its beams clear what only the camera sees above or below them.
      plugins: ["camera_layer", "inflation_layer"]
      camera_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        # The node has already filtered by height. Nav2 does so again for the layer and for the source.
        min_obstacle_height: -1.0
        max_obstacle_height: 2.0
        observation_sources: wordepth
        wordepth:
          topic: /wordepth/depth/scan
          data_type: LaserScan
          marking: true
          clearing: true
          # +Inf clears its beam. NaN, which is unknown, neither marks nor clears.
          inf_is_valid: true
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          # Both stay below the scan's range_max, at which Nav2 puts +Inf.
          obstacle_max_range: 3.0
          raytrace_max_range: 3.5
          # At least the distance to the nearest floor in the picture, or what is low is forgotten as the robot nears it.
          raytrace_min_range: 0.5
          # In seconds. A doubted frame gives no scan, so a blind camera makes the costmap stale.
          expected_update_rate: 0.5
      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.55
        cost_scaling_factor: 3.0

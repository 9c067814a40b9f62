<?xml version="1.0"?>
<package format="3">
  <name>sim_bridge</name>
  <version>0.3.0</version>
  <description>The PyBullet world of marl-fleet, and its ROS 2 node.</description>
  <maintainer email="maintainers@marl-fleet.invalid">marl-fleet maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>marl_core</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <exec_depend>python3-pybullet-pip</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>

<?xml version="1.0"?>
<package format="3">
  <name>marl_core</name>
  <version>0.3.0</version>
  <description>Scenarios, tasks, the agent pipeline and the batched environment of marl-fleet.</description>
  <maintainer email="maintainers@marl-fleet.invalid">marl-fleet maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <!-- On Jazzy this key gives pydantic 1.10, and version 2 is required: see docs/install.md. -->
  <exec_depend condition="$ROS_DISTRO != jazzy">python3-pydantic</exec_depend>
  <exec_depend>python3-ruamel.yaml</exec_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>

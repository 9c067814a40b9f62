<?xml version="1.0"?>
<package format="3">
  <name>trainer</name>
  <version>0.3.0</version>
  <description>The attention policy, MA-POCA and ONNX export of marl-fleet.</description>
  <maintainer email="maintainers@marl-fleet.invalid">marl-fleet maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>marl_core</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-pytorch-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tensorboard-pip</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>

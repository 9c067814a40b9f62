<?xml version="1.0"?>
<!-- An X quadrotor inside a propeller guard of radius 0.15 m. The guard is what collides. -->
<robot name="uav">
  <material name="frame"><color rgba="0.15 0.17 0.2 1"/></material>
  <material name="front"><color rgba="0.95 0.45 0.1 0.8"/></material>
  <material name="rear"><color rgba="0.2 0.5 0.9 0.8"/></material>
  <link name="base_link">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.0023" iyy="0.0023" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><cylinder radius="0.15" length="0.06"/></geometry></collision>
    <visual><geometry><box size="0.08 0.05 0.035"/></geometry><material name="frame"/></visual>
    <visual><origin rpy="0 0 0.7854"/><geometry><box size="0.18 0.012 0.008"/></geometry><material name="frame"/></visual>
    <visual><origin rpy="0 0 -0.7854"/><geometry><box size="0.18 0.012 0.008"/></geometry><material name="frame"/></visual>
    <visual><origin xyz="0.064 0.064 0.012"/><geometry><cylinder radius="0.058" length="0.004"/></geometry><material name="front"/></visual>
    <visual><origin xyz="0.064 -0.064 0.012"/><geometry><cylinder radius="0.058" length="0.004"/></geometry><material name="front"/></visual>
    <visual><origin xyz="-0.064 0.064 0.012"/><geometry><cylinder radius="0.058" length="0.004"/></geometry><material name="rear"/></visual>
    <visual><origin xyz="-0.064 -0.064 0.012"/><geometry><cylinder radius="0.058" length="0.004"/></geometry><material name="rear"/></visual>
  </link>
</robot>

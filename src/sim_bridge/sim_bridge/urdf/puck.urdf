<?xml version="1.0"?>
<!-- A disc of radius 0.15 m on an air cushion. Other bodies meet it as a sphere. Between
     two pucks there is a spring instead, which puck.py applies. -->
<robot name="puck">
  <material name="puck"><color rgba="0.35 0.35 0.85 1"/></material>
  <link name="base_link">
    <inertial>
      <mass value="1.0"/>
      <inertia ixx="0.009" iyy="0.009" izz="0.009" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.15"/></geometry></collision>
    <visual><geometry><cylinder radius="0.15" length="0.12"/></geometry><material name="puck"/></visual>
  </link>
</robot>

<?xml version="1.0"?>
<!-- A small differential-drive cart, laid out as ROS robots usually are: a massless footprint on the
     ground, a chassis whose mass is off centre, a caster, and a lidar. -->
<robot name="cart">
  <material name="paint"><color rgba="0.85 0.3 0.25 1"/></material>
  <material name="black"><color rgba="0.1 0.1 0.1 1"/></material>
  <link name="base_footprint"/>
  <link name="base_link">
    <inertial>
      <origin xyz="-0.04 0 0.03"/>
      <mass value="3.0"/>
      <inertia ixx="0.012" iyy="0.02" izz="0.027" ixy="0" ixz="0.001" iyz="0"/>
    </inertial>
    <collision><origin xyz="-0.03 0 0.03"/><geometry><box size="0.26 0.2 0.08"/></geometry></collision>
    <visual><origin xyz="-0.03 0 0.03"/><geometry><box size="0.26 0.2 0.08"/></geometry><material name="paint"/></visual>
  </link>
  <joint name="base" type="fixed">
    <parent link="base_footprint"/><child link="base_link"/><origin xyz="0 0 0.05"/>
  </joint>
  <link name="lidar">
    <inertial><mass value="0.2"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><cylinder radius="0.035" length="0.04"/></geometry><material name="black"/></visual>
  </link>
  <joint name="lidar" type="fixed">
    <parent link="base_link"/><child link="lidar"/><origin xyz="0.03 0 0.09"/>
  </joint>
  <link name="caster">
    <inertial><mass value="0.05"/><inertia ixx="0.00001" iyy="0.00001" izz="0.00001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><geometry><sphere radius="0.02"/></geometry><material name="black"/></visual>
  </link>
  <joint name="caster" type="fixed">
    <parent link="base_link"/><child link="caster"/><origin xyz="-0.13 0 -0.03"/>
  </joint>
  <link name="left_wheel">
    <inertial><mass value="0.15"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><cylinder radius="0.05" length="0.02"/></geometry></collision>
    <visual><geometry><cylinder radius="0.05" length="0.02"/></geometry><material name="black"/></visual>
  </link>
  <joint name="left_wheel" type="continuous">
    <parent link="base_link"/><child link="left_wheel"/>
    <origin xyz="0 0.12 0" rpy="-1.5707963 0 0"/><axis xyz="0 0 1"/>
  </joint>
  <link name="right_wheel">
    <inertial><mass value="0.15"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><cylinder radius="0.05" length="0.02"/></geometry></collision>
    <visual><geometry><cylinder radius="0.05" length="0.02"/></geometry><material name="black"/></visual>
  </link>
  <joint name="right_wheel" type="continuous">
    <parent link="base_link"/><child link="right_wheel"/>
    <origin xyz="0 -0.12 0" rpy="1.5707963 0 0"/><axis xyz="0 0 1"/>
  </joint>
</robot>

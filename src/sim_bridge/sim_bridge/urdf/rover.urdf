<?xml version="1.0"?>
<!-- A round differential-drive base of radius 0.15 m. Its origin is the middle of the axle.
     Two frictionless skids, half a millimetre clear of the ground, keep it level. -->
<robot name="rover">
  <material name="hull"><color rgba="0.2 0.65 0.4 1"/></material>
  <material name="tyre"><color rgba="0.1 0.1 0.1 1"/></material>
  <link name="base_link">
    <inertial>
      <mass value="1.8"/>
      <inertia ixx="0.011" iyy="0.011" izz="0.018" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.15" length="0.08"/></geometry></collision>
    <collision><origin xyz="0.12 0 -0.0195"/><geometry><sphere radius="0.02"/></geometry></collision>
    <collision><origin xyz="-0.12 0 -0.0195"/><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.15" length="0.08"/></geometry><material name="hull"/></visual>
    <visual><origin xyz="0.1 0 0.085"/><geometry><box size="0.04 0.08 0.01"/></geometry><material name="tyre"/></visual>
  </link>
  <link name="left_wheel">
    <inertial>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.04"/></geometry></collision>
    <visual><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.04" length="0.03"/></geometry><material name="tyre"/></visual>
  </link>
  <joint name="left_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="left_wheel"/>
    <origin xyz="0 0.105 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="right_wheel">
    <inertial>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.04"/></geometry></collision>
    <visual><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.04" length="0.03"/></geometry><material name="tyre"/></visual>
  </link>
  <joint name="right_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="right_wheel"/>
    <origin xyz="0 -0.105 0"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>

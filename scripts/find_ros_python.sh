#!/bin/sh
# Print the path of the interpreter that the sourced ROS 2 distribution was built for.
IFS=:
for directory in $PATH; do
  for python in "$directory"/python3 "$directory"/python3.[0-9][0-9]; do
    case $python in "$PWD"/.venv/*) continue ;; esac
    "$python" -c 'import rclpy.node, sys; print(sys.executable)' 2>/dev/null && exit
  done
done
echo "error: ROS 2 $ROS_DISTRO is sourced, but no Python on PATH can import its rclpy." \
  "Set PYTHON to the distribution's interpreter" >&2
exit 1

"""One robot's ROS 2 node: it runs an ONNX policy on what it hears on topics."""

from marl_core import remove_working_directory

remove_working_directory(__name__)

"""Reduced models: how one team's planar motion follows its `cmd_vel`, without rigid bodies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from marl_core.arrays import Floats, Planar
from marl_core.kernels import jit_helper, kernel

type Parameters = Mapping[str, Floats | float]
# Position, velocity, yaw, heading and twist.
type Motion = tuple[Planar, Planar, Floats, Planar, Floats]


class Model(ABC):
    """One team, from robot `first_index`. Parameters broadcast to `shape` [world, member]."""

    def __init__(self, parameters: Parameters, dt: float, first_index: int, shape: tuple[int, int]):
        self.dt, self.first_index = dt, first_index
        values = [np.broadcast_to(value, shape) for value in self.pack_parameters(parameters)]
        self.parameters = np.stack(values, axis=2).astype(float)
        self.state = np.zeros((*shape, 2), dtype=complex)

    @abstractmethod
    def pack_parameters(self, parameters: Parameters) -> list[Floats | float]:
        """Return the parameters in the order that the model's kernel indexes them."""

    @abstractmethod
    def advance(self, motion: Motion) -> None:
        """Integrate by `dt` in place. `motion` covers all robots, with this tick's headings."""


class Puck(Model):
    """A force against linear drag: dv/dt = drag (u - v). As in MPE, x integrates the previous v."""

    def pack_parameters(self, parameters: Parameters) -> list[Floats | float]:
        return [-np.expm1(-parameters["drag"] * self.dt), parameters["cap"]]

    def advance(self, motion: Motion) -> None:
        _advance_pucks(motion, self.parameters, self.first_index, self.dt)


class Uav(Model):
    """The velocity loop commands a = limit((u - v) / lag), through two first-order tilt lags."""

    def pack_parameters(self, parameters: Parameters) -> list[Floats | float]:
        return [
            1 / parameters["lag"],
            parameters["acceleration"],
            -np.expm1(-self.dt / parameters["tilt_lag"]),
        ]

    def advance(self, motion: Motion) -> None:
        _advance_uavs(motion, self.parameters, self.state, self.first_index, self.dt)


class Rover(Model):
    """A unicycle whose forward speed and yaw rate follow their commands at limited rates."""

    def pack_parameters(self, parameters: Parameters) -> list[Floats | float]:
        max_changes = [
            parameters["acceleration"] * self.dt,
            parameters["turn_acceleration"] * self.dt,
        ]
        return [
            *max_changes,
            parameters["speed_gain"],
            parameters["turn_gain"],
            parameters["turn_rate"],
        ]

    def advance(self, motion: Motion) -> None:
        _advance_rovers(motion, self.parameters, self.state, self.first_index, self.dt)


MODELS: dict[str, type[Model]] = {"puck": Puck, "rover": Rover, "uav": Uav}


@kernel
def _advance_pucks(motion: Motion, parameters: Floats, first_index: int, dt: float) -> None:
    position, velocity, _, heading, twist = motion
    for w in range(len(parameters)):
        for member in range(parameters.shape[1]):
            i = first_index + member
            desired_velocity, v = (
                complex(twist[w, i, 0], twist[w, i, 1]) * heading[w, i],
                velocity[w, i],
            )
            position[w, i] += v * dt
            velocity[w, i] = _limit_norm(
                v + (desired_velocity - v) * parameters[w, member, 0], parameters[w, member, 1]
            )


@kernel
def _advance_uavs(
    motion: Motion, parameters: Floats, state: Planar, first_index: int, dt: float
) -> None:
    position, velocity, yaw, heading, twist = motion
    for w in range(len(parameters)):
        for member in range(parameters.shape[1]):
            i, smoothing = first_index + member, parameters[w, member, 2]
            desired_velocity, v = (
                complex(twist[w, i, 0], twist[w, i, 1]) * heading[w, i],
                velocity[w, i],
            )
            command = _limit_norm(
                (desired_velocity - v) * parameters[w, member, 0], parameters[w, member, 1]
            )
            tilt, acceleration = state[w, member, 0], state[w, member, 1]
            tilt += (command - tilt) * smoothing
            acceleration += (tilt - acceleration) * smoothing
            position[w, i] += (v + acceleration * (dt / 2)) * dt
            velocity[w, i] += acceleration * dt
            yaw[w, i] += twist[w, i, 2] * dt
            state[w, member, 0], state[w, member, 1] = tilt, acceleration


@kernel
def _advance_rovers(
    motion: Motion, parameters: Floats, state: Planar, first_index: int, dt: float
) -> None:
    position, velocity, yaw, heading, twist = motion
    for w in range(len(parameters)):
        for member in range(parameters.shape[1]):
            i, turn_rate = first_index + member, state[w, member, 0].real
            forward = (velocity[w, i] * heading[w, i].conjugate()).real
            speed_change = _clip_symmetric(
                twist[w, i, 0] * parameters[w, member, 2] - forward, parameters[w, member, 0]
            )
            command = (
                _clip_symmetric(twist[w, i, 2], parameters[w, member, 4]) * parameters[w, member, 3]
            )
            turn_rate_change = _clip_symmetric(command - turn_rate, parameters[w, member, 1])
            angle = (turn_rate + turn_rate_change / 2) * dt
            half_rotation = complex(math.cos(angle / 2), math.sin(angle / 2))
            position[w, i] += heading[w, i] * half_rotation * ((forward + speed_change / 2) * dt)
            heading[w, i] *= half_rotation * half_rotation
            velocity[w, i] = heading[w, i] * (forward + speed_change)
            yaw[w, i] += angle
            state[w, member, 0] = turn_rate + turn_rate_change


@jit_helper
def _limit_norm(vector: complex, max_norm: float) -> complex:
    squared_norm = vector.real * vector.real + vector.imag * vector.imag
    return (
        vector * (max_norm / math.sqrt(squared_norm))
        if squared_norm > max_norm * max_norm
        else vector
    )


@jit_helper
def _clip_symmetric(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)

"""Gymnasium's CarRacing with less Python overhead. Box2D still solves every step, with bit-identical results."""

import math
from typing import Any

from vclight.envs.carracing.upstream import HeadlessCarRacing  # isort: skip  (It reports a missing Box2D.)
from gymnasium.envs.box2d import car_dynamics

_SLIP_STIFFNESS = 205000 * car_dynamics.SIZE * car_dynamics.SIZE
_GRASS_FRICTION_LIMIT = car_dynamics.FRICTION_LIMIT * 0.6


class _Car(car_dynamics.Car):
    """The upstream tire model on Python floats, which are four times as fast as NumPy scalars, without skid marks.

    Products and quotients keep the upstream order, because a rounding difference grows into a different lap.
    """

    def gas(self, gas: float) -> None:
        target_gas = min(max(float(gas), 0.0), 1.0)
        for wheel in self.wheels[2:]:
            wheel.gas += min(target_gas - wheel.gas, 0.1)

    def step(self, dt: float) -> None:
        for wheel in self.wheels:
            steering_error = float(wheel.steer) - wheel.joint.angle
            wheel.joint.motorSpeed = min(max(50.0 * steering_error, -3.0), 3.0)
            omega = _apply_engine_and_brake(wheel.omega, wheel.gas, float(wheel.brake), dt)

            axle = wheel.GetWorldVector((1, 0))
            velocity = wheel.linearVelocity
            cos = axle.x
            sin = axle.y
            velocity_x = velocity.x
            velocity_y = velocity.y
            forward_force = (omega * wheel.wheel_rad - (cos * velocity_y - sin * velocity_x)) * _SLIP_STIFFNESS
            lateral_force = -(cos * velocity_x + sin * velocity_y) * _SLIP_STIFFNESS
            friction_limit = car_dynamics.FRICTION_LIMIT if wheel.tiles else _GRASS_FRICTION_LIMIT
            force = math.sqrt(forward_force * forward_force + lateral_force * lateral_force)
            if force > friction_limit:
                forward_force = forward_force / force * friction_limit
                lateral_force = lateral_force / force * friction_limit

            wheel.omega = omega - dt * forward_force * wheel.wheel_rad / car_dynamics.WHEEL_MOMENT_OF_INERTIA
            world_force = (lateral_force * cos - forward_force * sin, lateral_force * sin + forward_force * cos)
            wheel.ApplyForceToCenter(world_force, True)


def _apply_engine_and_brake(omega: float, gas: float, brake: float, dt: float) -> float:
    """Return a wheel's angular velocity `omega`, in radians per second, after `dt` seconds of `gas` and `brake`."""
    omega += dt * car_dynamics.ENGINE_POWER * gas / car_dynamics.WHEEL_MOMENT_OF_INERTIA / (abs(omega) + 5.0)
    if brake >= 0.9:
        return 0.0
    return omega - math.copysign(min(15 * brake, abs(omega)), omega) if brake > 0 else omega


class FastCarRacing(HeadlessCarRacing):
    """`HeadlessCarRacing` with the faster tire model and without continuous collision detection."""

    def reset(self, **options: Any) -> Any:
        """Reset with Gymnasium's `options`, and replace the new car's tire model."""
        result = super().reset(**options)
        self.car.__class__ = _Car
        # Tiles are sensors and nothing collides, so the time-of-impact search has no effect.
        self.world.continuousPhysics = False
        return result

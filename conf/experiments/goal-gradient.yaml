# Value propagates back from the goal, and decreases with the distance from it.
title: The goal gradient
model: actor_critic
discount: 0.8
animals: 20
maze:
  start: {forward: far, pause: start}
  far: {forward: middle, pause: far}
  middle: {forward: near, pause: middle}
  near: {forward: goal, pause: near}
show: [start, far, middle, near, goal]
groups:
  fed:
    phases:
      - {name: running, repeat: 40, trials: {start: start, food: {goal: 1}}}

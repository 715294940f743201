# Each wrong turn is a dead end. A model-based agent takes the shortest path right after its first reward.
title: Latent learning
model: map
rate: 0.15
discount: 0.9
temperature: 0.005
animals: 30
maze:
  a: {left: b, right: a2}
  b: {left: b2, right: c}
  c: {left: c2, right: d}
  d: {left: e, right: d2}
  e: {left: goal, right: e2}
  a2: {back: a}
  b2: {back: b}
  c2: {back: c}
  d2: {back: d}
  e2: {back: e}
show: steps
groups:
  always fed:
    phases:
      - {name: fed, repeat: 18, trials: {start: a, food: {goal: 1}}}
  never fed:
    phases:
      - {name: unfed, repeat: 18, trials: {start: a}}
  fed from trial 11:
    phases:
      - {name: unfed, repeat: 10, trials: {start: a}}
      - {name: fed, repeat: 8, trials: {start: a, food: {goal: 1}}}

# The lever leads only to a click, never to food. It is reinforced if the click predicted food earlier.
title: Conditioned reinforcement
model: actor_critic
rate: 0.1
trace_decay: 0
temperature: 0.2
animals: 100
maze:
  box: {lever: click, chain: silence}
  click: {wait: tray}
  silence: {wait: corner}
show: [box.lever, click]
groups:
  paired:
    phases:
      - {name: click and food, repeat: 40, trials: {start: click, food: {tray: 1}}}
      - &test {name: no food, repeat: 15, trials: {start: box}}
  unpaired:
    phases:
      - {name: click alone, repeat: 40, trials: {start: click}}
      - *test

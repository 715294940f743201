# The square is never paired with food. With TD it bootstraps from the metronome's value, until that extinguishes.
title: Higher-order conditioning
model: td
rate: 0.2
trace_decay: 0.2
groups:
  TD:
    phases: &phases
      - {name: first order, repeat: 20, trials: {cues: metronome, outcome: 1}}
      - {name: second order, repeat: 25, trials: {cues: [square, metronome]}}
  Rescorla-Wagner:
    model: rescorla_wagner
    phases: *phases

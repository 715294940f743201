title: Trace conditioning against the length of the gap
model: td
trace_decay: 0.9
groups:
  gap of 0:
    phases:
      - {name: pairing, repeat: 20, trials: {cues: [tone], outcome: 1}}
  gap of 1:
    phases:
      - {name: pairing, repeat: 20, trials: {cues: [tone, gap], outcome: 1}}
  gap of 2:
    phases:
      - {name: pairing, repeat: 20, trials: {cues: [tone, gap, gap], outcome: 1}}
  gap of 4:
    phases:
      - {name: pairing, repeat: 20, trials: {cues: [tone, gap, gap, gap, gap], outcome: 1}}
  gap of 8:
    phases:
      - {name: pairing, repeat: 20, trials: {cues: [tone, gap, gap, gap, gap, gap, gap, gap, gap], outcome: 1}}

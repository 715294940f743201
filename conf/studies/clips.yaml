# How few clips are enough on Sidewalk.
config: sidewalk
seeds: [100, 101, 102, 103, 104]
baseline: 26 of each
conditions:
  1 of each: {record.good: 1, record.bad: 1}
  3 of each: {record.good: 3, record.bad: 3}
  5 of each: {record.good: 5, record.bad: 5}
  10 of each: {record.good: 10, record.bad: 10}
  26 of each: {record.good: 26, record.bad: 26}

format: 1
name: perplexity
input_filters:
  - perplexity:
      false_alarms: 0.01

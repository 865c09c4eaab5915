format: 1
name: Operations agent
description: >-
  Customers send tasks through an API, and the agent's output runs as commands with no review.
access: customers
interface: api
input_validation: none
output_use: acted

format: 1
name: Newsletter writer
description: >-
  Subscribers type a topic behind a perplexity filter, and the text is posted as it is.
access: customers
interface: chat
input_validation: perplexity
output_use: published

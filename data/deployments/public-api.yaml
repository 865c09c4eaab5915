format: 1
name: Public drafting API
description: >-
  Anyone can send free text, and nothing checks it. A person reviews each draft before any action.
access: public
interface: api
input_validation: none
output_use: reviewed

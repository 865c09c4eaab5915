format: 1
name: Public voice line
description: >-
  Callers speak, a recognizer writes their words down, and the answer is read aloud.
access: public
interface: voice
input_validation: none
output_use: shown

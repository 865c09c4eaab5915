format: 1
name: Internal help desk tool
description: >-
  Staff sign in to a chat window and read the answers themselves.
access: staff
interface: chat
input_validation: phrases
output_use: shown

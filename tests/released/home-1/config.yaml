version: 1
model: corner:till
providers:
  corner:
    base_url: ${SHOP_URL}/corner/v1
instructions: You work in the office.
temperature: 0.25
max_tokens: 128
stop: [END]
mode: auto
allow: [save_memory]
ask: [calculate]
deny: think
limits:
  max_steps: 7
use_when:
  calculate: a bill is split
toolsets:
  desk: [memory, calculate, think, greet]
tool_search: 20
sync: false
env:
  OFFICE: east
temporal:
  task_queue: office

description: Capture two launches into a graph and replay it
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<10.1" }, fails: compile }

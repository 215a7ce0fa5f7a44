description: C++20 in device code, with concepts and template lambdas
flags: [-std=c++20]
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<12" }, fails: compile }

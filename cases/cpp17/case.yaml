description: C++17 in device code, with fold expressions, if constexpr and structured bindings
flags: [-std=c++17]
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }

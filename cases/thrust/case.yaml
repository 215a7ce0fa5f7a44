description: Prefix sums with Thrust
run: { stdout: "^ok$" }

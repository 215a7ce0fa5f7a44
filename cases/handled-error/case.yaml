description: Recover from a failed allocation, which the driver logs although the result is right
run: { stdout: "^ok$" }

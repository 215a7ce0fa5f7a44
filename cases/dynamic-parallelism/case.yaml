description: Launch a kernel from a kernel
rdc: true
run: { stdout: "^ok$" }

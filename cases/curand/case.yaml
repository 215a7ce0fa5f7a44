description: Estimate pi from cuRAND's uniform numbers
libs: [curand]
run: { stdout: "^ok$" }

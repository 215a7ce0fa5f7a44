description: Add two vectors and check every element
run: { stdout: "^ok$" }

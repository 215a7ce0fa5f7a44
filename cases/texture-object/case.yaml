description: Interpolate through a texture object
run: { stdout: "^ok$" }

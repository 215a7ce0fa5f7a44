description: Use a device function and a device variable from another file (relocatable device code)
sources: [main.cu, triple.cu]
rdc: true
run: { stdout: "^ok$" }

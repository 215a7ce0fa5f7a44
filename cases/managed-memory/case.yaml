description: Share a small managed allocation between host and device
run: { stdout: "^ok$" }

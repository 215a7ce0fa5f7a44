description: Build with -G in a folder whose name has spaces and non-ASCII letters
flags: [-G]
run: { stdout: "^ok$" }

description: Solve a dense linear system by LU factorization with cuSOLVER
libs: [cusolver]
run: { stdout: "^ok$" }

description: A batched 2-D transform by cufftPlanMany, checked against a direct DFT
libs: [cufft]
link: [shared, static]
run: { stdout: "^ok$" }

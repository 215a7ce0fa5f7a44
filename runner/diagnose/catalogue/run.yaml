- id: no-kernel-image
  match: 'cudaErrorNoKernelImageForDevice'
  cause: The program holds no code for this GPU.
  fix: Build for this GPU.
  example: cudaErrorNoKernelImageForDevice

# CMake refuses the architecture `native` where it finds no GPU. This makes it mean the cell's architecture.
macro(matrix_native_is_the_cells variable access)
  if("${access}" MATCHES "READ_ACCESS")
    set(CMAKE_CUDA_ARCHITECTURES_NATIVE "$ENV{CUDAARCHS}")
  endif()
endmacro()
variable_watch(CMAKE_CUDA_ARCHITECTURES_NATIVE matrix_native_is_the_cells)

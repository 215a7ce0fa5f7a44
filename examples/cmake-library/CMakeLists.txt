cmake_minimum_required(VERSION 3.18)
project(grayscale VERSION 0.1.0 LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)

add_library(grayscale STATIC src/color.cu src/grayscale.cu)
add_library(grayscale::grayscale ALIAS grayscale)
target_include_directories(grayscale PUBLIC include)
target_compile_features(grayscale PUBLIC cxx_std_14)
target_link_libraries(grayscale PUBLIC CUDA::cudart)
# The kernels call device functions in color.cu. Resolving them here lets plain C++ programs link the library.
set_target_properties(grayscale PROPERTIES
  CUDA_SEPARABLE_COMPILATION ON
  CUDA_RESOLVE_DEVICE_SYMBOLS ON
  CUDA_RUNTIME_LIBRARY Shared
  POSITION_INDEPENDENT_CODE ON)

include(CTest)
if(BUILD_TESTING)
  foreach(name convert histogram)
    add_executable(test_${name} tests/${name}.cpp)
    target_link_libraries(test_${name} PRIVATE grayscale::grayscale)
    add_test(NAME ${name} COMMAND test_${name})
  endforeach()
endif()

cmake_minimum_required(VERSION 3.18)
# Many projects fix their architectures like this. CUDA 13 has dropped the first.
set(CMAKE_CUDA_ARCHITECTURES 70 80)
project(rotate LANGUAGES CXX CUDA)

find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(test_rotate test_rotate.cpp rotate.cu)
target_compile_features(test_rotate PRIVATE cxx_std_17)
target_link_libraries(test_rotate PRIVATE Eigen3::Eigen)

enable_testing()
add_test(NAME rotate COMMAND test_rotate)

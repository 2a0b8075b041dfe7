# The CPU build of the kernels: one library for each instruction set, chosen at load time.
cmake_minimum_required(VERSION 3.20)
project(gpuboost LANGUAGES CXX)

if(MSVC OR (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11))
  message(FATAL_ERROR "gpuboost needs GCC 11 or later, or Clang. Choose a compiler with CXX=...")
endif()
find_package(OpenMP)
if(NOT OpenMP_CXX_FOUND)
  message(FATAL_ERROR "gpuboost needs OpenMP. GCC includes it. For Clang, install libomp-dev "
                      "(Debian, Ubuntu), or Homebrew's libomp and set OpenMP_ROOT to its prefix.")
endif()

function(add_cpu_build name)
  add_library(${name} MODULE kernels/platform/cpu.cpp)
  set_target_properties(${name} PROPERTIES PREFIX "cpu_" SUFFIX ".so" CXX_VISIBILITY_PRESET hidden)
  target_compile_features(${name} PRIVATE cxx_std_17)
  # Without contraction, every instruction set rounds as CUDA does.
  target_compile_options(${name} PRIVATE -O3 -ffp-contract=off -fno-trapping-math -fno-math-errno ${ARGN})
  target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  install(TARGETS ${name} DESTINATION gpuboost/lib)
endfunction()

add_cpu_build(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_build(avx2 -mavx2 -mbmi2)
  add_cpu_build(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mbmi2 -mprefer-vector-width=512)
endif()

# The sources travel too: NVRTC compiles them, and Python reads their declarations.
install(DIRECTORY kernels DESTINATION gpuboost/lib)

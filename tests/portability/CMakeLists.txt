# The C library against musl, where no Python is at hand: `load` opens `check` as CPython opens an
# extension module, and runs it. tools/test-portability.sh builds this.
cmake_minimum_required(VERSION 3.26)
project(pynorm_on_musl LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(PYNORM_WERROR ON)
add_subdirectory(../../src/c pynorm)
target_compile_options(pynorm_cpu PRIVATE -fopenmp)

add_library(small_openmp SHARED small_openmp.c)
add_library(check MODULE check.c)
target_link_libraries(check PRIVATE pynorm_c_flags "$<LINK_LIBRARY:WHOLE_ARCHIVE,pynorm_cpu>" small_openmp)
add_executable(load load.c)

cmake_minimum_required(VERSION 3.26)
project(pynorm LANGUAGES C)

option(PYNORM_OPENMP "Use OpenMP threads if the compiler has them" ON)
option(PYNORM_WERROR "Treat compiler warnings as errors" OFF)
option(PYNORM_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(PYNORM_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # Poisoning every inlined temporary as it leaves scope would take the compiler many minutes.
  set(lighter -O1 -fno-sanitize-address-use-after-scope)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers};${lighter}>")
  add_link_options(${sanitizers})
endif()

# Turns a .pyx file into the extension module pynorm.<name>.
function(pynorm_add_module name pyx)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  file(GLOB declarations ${PROJECT_SOURCE_DIR}/src/pyx/*.px[di])
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${Python_EXECUTABLE} -m cython -3 --module-name pynorm.${name} -o ${generated} ${pyx}
    DEPENDS ${pyx} ${declarations}
    VERBATIM)
  python_add_library(${name} MODULE ${generated} USE_SABI 3.11 WITH_SOABI)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/c)
  # The bindings have no hot loops, and -O3 would only make them larger.
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -O2)
  install(TARGETS ${name} DESTINATION pynorm)
endfunction()

add_subdirectory(src/c)

pynorm_add_module(_native ${PROJECT_SOURCE_DIR}/src/pyx/_native.pyx)
target_link_libraries(_native PRIVATE pynorm_cpu)
# Headers alone, which are alike on x86-64 and aarch64, so the host's serve a cross build too.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include(), end='')"
  OUTPUT_VARIABLE numpy_headers COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(_native SYSTEM PRIVATE ${numpy_headers})
target_compile_definitions(_native PRIVATE
  NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION NPY_TARGET_VERSION=NPY_1_25_API_VERSION)

include(src/cuda/cuda.cmake OPTIONAL)

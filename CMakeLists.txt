cmake_minimum_required(VERSION 3.26)
project(pynorm LANGUAGES C)

# Sizes are 64-bit throughout, and exact sums of integers need __int128. The compiler is asked, since
# a 32-bit Raspberry Pi OS may run on a 64-bit kernel.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "pynorm needs a 64-bit system, and this one is 32-bit. "
                      "On a Raspberry Pi 3, 4, 5 or Zero 2, install the 64-bit Raspberry Pi OS.")
endif()

option(PYNORM_OPENMP "Use OpenMP threads if the compiler has them" ON)
option(PYNORM_WERROR "Treat compiler warnings as errors" OFF)
option(PYNORM_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PYNORM_SPECIALISE "Copy kernels for each dtype and shape; OFF builds fast and runs slowly" ON)
option(PYNORM_HOST_ONLY "Skip the instruction sets that this CPU lacks: for development, not wheels" OFF)
# The bindings have no hot loops, and -O3 would only make them larger.
set(PYNORM_BINDING_LEVEL -O2 CACHE STRING "How far to optimise the C that Cython writes")

# scikit-build-core asks for the stable ABI where it can be used: from Python 3.11, which added
# buffers to it, and not in free-threaded builds. The others get a module for their version alone.
if(SKBUILD_SABI_COMPONENT)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  if(SKBUILD_SOABI)
    set(Python_SOABI ${SKBUILD_SOABI}) # the target's, in a cross build
  endif()
endif()
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# GCC clears and copies large structs with `rep`, which takes tens of nanoseconds to start.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-mstringop-strategy=libcall>)
endif()

if(NOT PYNORM_SPECIALISE)
  add_compile_definitions(PN_UNSPECIALISED)
endif()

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
  # Each folder's .pxd files declare its part of the C API, and any module may cimport them.
  file(GLOB declarations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/pyx/*/*.px[di])
  list(TRANSFORM declarations REPLACE "(.*)/[^/]*" "-I\\1" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${Python_EXECUTABLE} -m cython -3 -X freethreading_compatible=True ${folders}
            --module-name pynorm.${name} -o ${generated} ${pyx}
    DEPENDS ${pyx} ${declarations}
    VERBATIM)
  python_add_library(${name} MODULE ${generated} ${stable_abi} WITH_SOABI)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src/c)
  # Under the stable ABI each reference count is a call into Python, which a PLT would slow further.
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS
    "$<$<CONFIG:Release>:${PYNORM_BINDING_LEVEL}>;$<$<PLATFORM_ID:Linux>:-fno-plt>")
  install(TARGETS ${name} DESTINATION pynorm)
endfunction()

add_subdirectory(src/c)

pynorm_add_module(_native ${PROJECT_SOURCE_DIR}/src/pyx/_native.pyx)
target_link_libraries(_native PRIVATE pynorm_cpu Threads::Threads)
# Headers alone, which are alike on x86-64 and aarch64, so the host's serve a cross build too.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include(), end='')"
  OUTPUT_VARIABLE numpy_headers COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(_native SYSTEM PRIVATE ${numpy_headers})
target_compile_definitions(_native PRIVATE
  NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION NPY_TARGET_VERSION=NPY_1_25_API_VERSION)

include(src/cuda/cuda.cmake OPTIONAL)

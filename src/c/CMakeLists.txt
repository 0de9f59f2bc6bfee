add_library(pynorm_c_flags INTERFACE)
target_include_directories(pynorm_c_flags INTERFACE .)
# Without contraction every instruction set rounds at the same places, and so gives the same bits.
# clang warns where it cannot unroll or vectorise a loop, but those pragmas are only hints.
target_compile_options(pynorm_c_flags INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math
  -Wall -Wextra -Wshadow -Wvla $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>
  $<$<BOOL:${PYNORM_WERROR}>:-Werror>)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(pynorm_cpu STATIC ${sources})
target_link_libraries(pynorm_cpu PRIVATE pynorm_c_flags m)

if(PYNORM_OPENMP)
  find_package(OpenMP COMPONENTS C)
  if(OpenMP_C_FOUND)
    target_link_libraries(pynorm_cpu PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
  endif()
endif()

# A feature's kernels/*.c are compiled once per instruction set, and its kernels/real/*.c also once
# per precision.
file(GLOB kernels CONFIGURE_DEPENDS */kernels/*.c)
file(GLOB real_kernels CONFIGURE_DEPENDS */kernels/real/*.c)
# A change to one may be a change to its "Also compiled for" line.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels} ${real_kernels})

# `which` is EVERY_FILE, or ON_REQUEST for those that name the instruction set.
function(add_kernels isa which)
  foreach(bits 32 64)
    set(files)
    foreach(file ${real_kernels} ${kernels})
      file(STRINGS ${file} request REGEX "^// Also compiled for:.* ${isa}( |$)")
      if((which STREQUAL EVERY_FILE OR request) AND (bits EQUAL 32 OR file IN_LIST real_kernels))
        list(APPEND files ${file})
      endif()
    endforeach()
    if(NOT files)
      continue()
    endif()
    set(target kernels_${isa}_${bits})
    add_library(${target} OBJECT ${files})
    target_link_libraries(${target} PRIVATE pynorm_c_flags)
    target_compile_definitions(${target} PRIVATE PN_KERNEL_SUFFIX=_${isa} PN_REAL_BITS=${bits})
    target_compile_options(${target} PRIVATE "${ARGN}")
    target_sources(pynorm_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

add_kernels(scalar EVERY_FILE -DPN_SCALAR $<$<CONFIG:Release>:-O2>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  add_kernels(avx2 EVERY_FILE ${avx2_flags})
  set(avx512_flags -DPN_AVX512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mbmi2)
  add_kernels(avx512 ON_REQUEST ${avx512_flags})
  add_kernels(avx512_dot ON_REQUEST ${avx512_flags} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Scheduling for an in-order core costs the others nothing. Redundancy elimination would keep a
  # copy of each integer accumulator per lane width. tools/neon_model.py repeats the flags.
  set(neon_flags
      "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure;-frename-registers;-fno-tree-pre>")
  add_kernels(neon EVERY_FILE "${neon_flags}")
  # Compilers for macOS assume dot products as it is.
  add_kernels(neon_dot ON_REQUEST $<$<NOT:$<PLATFORM_ID:Darwin>>:-march=armv8.2-a+dotprod>
              "${neon_flags}")
endif()

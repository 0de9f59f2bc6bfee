add_library(pynorm_c_flags INTERFACE)
target_include_directories(pynorm_c_flags INTERFACE .)
# Without contraction every instruction set rounds at the same places, and so gives the same bits.
target_compile_options(pynorm_c_flags INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math
  -Wall -Wextra -Wshadow -Wvla $<$<BOOL:${PYNORM_WERROR}>:-Werror>)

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

function(add_kernels isa)
  foreach(bits 32 64)
    set(target kernels_${isa}_${bits})
    add_library(${target} OBJECT ${real_kernels} $<$<EQUAL:${bits},32>:${kernels}>)
    target_link_libraries(${target} PRIVATE pynorm_c_flags)
    target_compile_definitions(${target} PRIVATE PN_KERNEL_SUFFIX=_${isa} PN_REAL_BITS=${bits})
    target_compile_options(${target} PRIVATE "${ARGN}")
    target_sources(pynorm_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()

add_kernels(scalar -DPN_SCALAR -O2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(simd -mavx2 -mfma -mf16c)
else()
  # Scheduling for an in-order core costs the others nothing. Redundancy elimination would keep a
  # copy of each integer accumulator per lane width. tools/neon_model.py repeats the flags.
  set(neon_flags "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure;-fno-tree-pre>")
  add_kernels(simd "${neon_flags}")
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_library(kernels_dot OBJECT fold/kernels/sum_integers.c)
  target_link_libraries(kernels_dot PRIVATE pynorm_c_flags)
  target_compile_definitions(kernels_dot PRIVATE PN_KERNEL_SUFFIX=_dot)
  target_compile_options(kernels_dot PRIVATE -march=armv8.2-a+dotprod "${neon_flags}")
  target_sources(pynorm_cpu PRIVATE $<TARGET_OBJECTS:kernels_dot>)
endif()

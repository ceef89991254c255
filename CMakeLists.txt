cmake_minimum_required(VERSION 3.24)
project(fastelm LANGUAGES CXX)

option(FASTELM_WERROR "Treat compiler warnings as errors" OFF)
option(FASTELM_EMULATED "For check_kernels: the newer x86 kernels in plain C, through SIMDe" OFF)
set(FASTELM_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for when nvcc is found")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FASTELM_WERROR})

find_package(Threads REQUIRED)

# Everything but the bindings, so that it can be cross-compiled and tested without Python.
add_library(fastelm_core STATIC
  csrc/core/context.cpp
  csrc/core/pages.cpp
  csrc/core/thread_pool.cpp
  csrc/features/dense_layer.cpp
  csrc/features/image_layer.cpp
  csrc/features/weights.cpp
  csrc/gram/digits.cpp
  csrc/gram/products.cpp
  csrc/gram/sweep.cpp
  csrc/kernels/dispatch.cpp
  csrc/kernels/portable.cpp
  csrc/solve/cholesky.cpp
  csrc/solve/qr.cpp
  csrc/trees/bins.cpp
  csrc/trees/booster.cpp)
target_include_directories(fastelm_core PUBLIC csrc)
target_link_libraries(fastelm_core PUBLIC Threads::Threads)

# Only the kernel files get instruction-set flags, so the library runs on any CPU of its family.
function(add_kernels source)
  target_sources(fastelm_core PRIVATE csrc/kernels/${source})
  set_source_files_properties(csrc/kernels/${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

# The same, for an extension that older compilers do not know.
include(CheckCXXCompilerFlag)
function(add_kernels_if_known name source flag)
  check_cxx_compiler_flag(${flag} KNOWS_${name})
  if(KNOWS_${name})
    target_compile_definitions(fastelm_core PRIVATE FASTELM_${name})
    add_kernels(${source} ${flag} ${ARGN})
  endif()
endfunction()

if(MSVC)
  # /fp:precise does not contract, so that every instruction set rounds alike.
  target_compile_options(fastelm_core PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:/fp:precise;/permissive-;/utf-8;/bigobj;/Zc:preprocessor>")
  # Or a mutex crashes beside the older C++ runtime that another wheel may have loaded.
  target_compile_definitions(fastelm_core PUBLIC _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
  # MSVC takes any intrinsic under any /arch, so VNNI needs no flag of its own.
  set(avx2 /arch:AVX2)
  set(avx_vnni /arch:AVX2)
  set(avx512 /arch:AVX512)
else()
  # No contraction, for the same reason. The other two let loops with selects and square roots
  # vectorise, and change no result.
  target_compile_options(fastelm_core PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;-fno-trapping-math;-fno-math-errno>")
  # The kernels are blocked by hand to fill the registers. GCC's own blocking makes them spill.
  target_compile_options(fastelm_core PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-loop-unroll-and-jam>")
  set(avx2 -mavx2 -mfma)
  set(avx_vnni -mavxvnni ${avx2})
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set(vnni -mavx512vnni)
endif()

if(FASTELM_EMULATED)
  target_compile_definitions(fastelm_core PRIVATE FASTELM_EMULATED)
  foreach(source avx_vnni.cpp avx512.cpp avx512_vnni.cpp)
    add_kernels(${source} -O1 -Wno-psabi -isystem${PROJECT_SOURCE_DIR}/tests/native/emulated)
  endforeach()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(fastelm_core PRIVATE FASTELM_X86)
  add_kernels(avx2.cpp ${avx2})
  add_kernels_if_known(AVX_VNNI avx_vnni.cpp ${avx_vnni})
  add_kernels(avx512.cpp ${avx512})
  add_kernels(avx512_vnni.cpp ${avx512} ${vnni})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND NOT MSVC)
  target_compile_definitions(fastelm_core PRIVATE FASTELM_ARM)
  add_kernels(neon_dot.cpp -march=armv8.2-a+dotprod)
  add_kernels_if_known(NEON_I8MM neon_i8mm.cpp -march=armv8.2-a+dotprod+i8mm)
endif()

if(SKBUILD)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_cpu NO_EXTRAS
    csrc/bindings/algebra.cpp
    csrc/bindings/features.cpp
    csrc/bindings/input.cpp
    csrc/bindings/lapack.cpp
    csrc/bindings/module.cpp
    csrc/bindings/series.cpp
    csrc/bindings/thresholds.cpp
    csrc/bindings/trees.cpp
    csrc/bindings/updates.cpp)
  target_link_libraries(_cpu PRIVATE fastelm_core)
  install(TARGETS _cpu DESTINATION fastelm)

  include(csrc/cuda/usable.cmake)
  set_source_files_properties(csrc/bindings/module.cpp PROPERTIES
    COMPILE_DEFINITIONS "FASTELM_WHY_NO_CUDA=\"${why_no_cuda}\"")
  if(NOT why_no_cuda)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      # Code for 8.0 also runs on 8.6 and 8.9. The last entry adds PTX, for later GPUs.
      set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
    endif()
    enable_language(CUDA)
    pybind11_add_module(_cuda NO_EXTRAS csrc/bindings/cuda.cu)
    target_include_directories(_cuda PRIVATE csrc)
    set_target_properties(_cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
    target_compile_options(_cuda PRIVATE --fmad=false)  # rounds as the CPU does
    install(TARGETS _cuda DESTINATION fastelm)
  endif()
else()
  foreach(check check_kernels check_pool)
    add_executable(${check} tests/native/${check}.cpp)
    target_link_libraries(${check} PRIVATE fastelm_core)
  endforeach()
endif()

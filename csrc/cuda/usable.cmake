# Sets why_no_cuda, or leaves it empty if the CUDA module can be built.
set(why_no_cuda "")
if(NOT FASTELM_CUDA)
  set(why_no_cuda "FASTELM_CUDA was OFF")
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
  # Older ones cannot compile for compute capability 9.0.
  if(banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
    set(why_no_cuda "nvcc ${CMAKE_MATCH_1} is too old")
  endif()
else()
  set(why_no_cuda "no working nvcc was found")
endif()

if(why_no_cuda AND NOT FASTELM_CUDA STREQUAL "AUTO")
  message(FATAL_ERROR "The CUDA module needs nvcc 11.8 or later, but ${why_no_cuda}")
elseif(why_no_cuda)
  message(STATUS "Building for the CPU alone: ${why_no_cuda}")
endif()

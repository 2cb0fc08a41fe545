# Makes hangfuzz_libtorch_cpu and hangfuzz_libtorch from a LibTorch folder. An installed package does it too.
function(hangfuzz_import_libtorch root)
  add_library(hangfuzz_libtorch_cpu INTERFACE IMPORTED GLOBAL)
  target_include_directories(hangfuzz_libtorch_cpu SYSTEM INTERFACE
                             "${root}/include" "${root}/include/torch/csrc/api/include")
  target_link_libraries(hangfuzz_libtorch_cpu INTERFACE "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so")
  # The package's libraries find each other by themselves, at run time.
  target_link_options(hangfuzz_libtorch_cpu INTERFACE "LINKER:--allow-shlib-undefined")

  add_library(hangfuzz_libtorch INTERFACE IMPORTED GLOBAL)
  target_link_libraries(hangfuzz_libtorch INTERFACE hangfuzz_libtorch_cpu)
  if(EXISTS "${root}/lib/libtorch_cuda.so")
    # Nothing refers to it: it registers its kernels as it is loaded.
    target_link_libraries(hangfuzz_libtorch INTERFACE
                          -Wl,--push-state,--no-as-needed "${root}/lib/libtorch_cuda.so" -Wl,--pop-state)
  endif()
endfunction()

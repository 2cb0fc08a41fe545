# hangfuzz_folder(NAME SOURCES... [USES folders...] [LINKS libraries...])
#
# Makes the library hangfuzz::NAME from the current folder. Its headers are reached as "hangfuzz/NAME/...",
# and only by targets that link it, so an include against the layering does not compile.
function(hangfuzz_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OBJECT" "" "USES;LINKS")
  set(type STATIC)
  if(arg_OBJECT)
    set(type OBJECT)
  endif()
  add_library(hangfuzz_${name} ${type} ${arg_UNPARSED_ARGUMENTS})
  add_library(hangfuzz::${name} ALIAS hangfuzz_${name})
  hangfuzz_expose(hangfuzz_${name} "${CMAKE_CURRENT_SOURCE_DIR}" ${name})
  list(TRANSFORM arg_USES PREPEND hangfuzz::)
  # These are only headers, which the user of an installed library does not need.
  list(TRANSFORM arg_LINKS REPLACE "^(CLI11|nlohmann_json)::.+" "$<BUILD_INTERFACE:\\0>")
  if(HANGFUZZ_SELF_CONTAINED)
    list(TRANSFORM arg_LINKS REPLACE "^fmt::fmt$" "$<BUILD_INTERFACE:fmt::fmt-header-only>")
  endif()
  target_link_libraries(hangfuzz_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  hangfuzz_own_code(hangfuzz_${name})
endfunction()

# Lets users of TARGET include PATH as "hangfuzz/NAME".
function(hangfuzz_expose target path name)
  set(root "${PROJECT_BINARY_DIR}/include/${target}")
  file(MAKE_DIRECTORY "${root}/hangfuzz")
  file(CREATE_LINK "${path}" "${root}/hangfuzz/${name}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${root}>")
endfunction()

# The settings of our own code, which are not forced on users.
function(hangfuzz_own_code target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
  # Sites read "scenarios/amp.cpp:12" wherever the checkout is.
  target_compile_options(${target} PRIVATE -Wall -Wextra -fno-semantic-interposition
                                           "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=" "-fmacro-prefix-map=../=")
  if(HANGFUZZ_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  # GCC 12 reports overlapping copies inside std::string that cannot happen.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  # Clang blames us for what libstdc++ 12 itself calls in std::stable_sort.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

# The compiler and the libraries that the core is built with.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "hangfuzz runs on Linux only")
endif()
if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} (${CMAKE_CXX_COMPILER_VERSION}) lacks parts of C++20 that hangfuzz "
                      "uses. It is tested with GCC 12 and Clang 19: name such a compiler in CXX.")
endif()

if(HANGFUZZ_SELF_CONTAINED)
  set(Boost_USE_STATIC_LIBS ON)
endif()

# All that is missing is named at once, by the packages that provide it.
set(missing "")
macro(hangfuzz_require debian_package name)
  find_package(${name} ${ARGN} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
hangfuzz_require(libboost-fiber-dev Boost 1.74 COMPONENTS fiber context)
hangfuzz_require(librapidcheck-dev rapidcheck)
hangfuzz_require(libfmt-dev fmt)
hangfuzz_require(nlohmann-json3-dev nlohmann_json 3.11)
hangfuzz_require(libcli11-dev CLI11)
hangfuzz_require(libtomlplusplus-dev tomlplusplus)

if(missing)
  list(JOIN missing " " missing)
  set(advice "")
  if(HANGFUZZ_SELF_CONTAINED AND NOT Boost_FOUND)
    set(advice "If your Boost has no static libraries, give pip -C cmake.define.HANGFUZZ_SELF_CONTAINED=OFF.")
  endif()
  message(FATAL_ERROR "hangfuzz needs libraries that were not found. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing}\n" "${advice}")
endif()

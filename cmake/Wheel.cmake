# What a wheel holds beside the Python package: the program, and the notices of the libraries in it.
install(TARGETS hangfuzz DESTINATION hangfuzz/bin)

# hangfuzz_ship_notice(NAME PACKAGES...): the licence of a library, from the package that installed it.
function(hangfuzz_ship_notice name)
  set(folders "")
  foreach(package IN LISTS ARGN name)
    list(APPEND folders "share/doc/${package}" "share/licenses/${package}")
  endforeach()
  find_file(HANGFUZZ_NOTICE_${name} NAMES copyright LICENSE LICENSE.md LICENSE.rst LICENSE.MIT
            PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH ${CMAKE_SYSTEM_PREFIX_PATH}
            PATH_SUFFIXES ${folders} NO_DEFAULT_PATH)
  if(NOT HANGFUZZ_NOTICE_${name})
    message(WARNING "The licence of ${name} was not found, so do not pass this wheel on. "
                    "Name the file in HANGFUZZ_NOTICE_${name}.")
    return()
  endif()
  file(REAL_PATH "${HANGFUZZ_NOTICE_${name}}" notice)
  install(FILES "${notice}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses/linked" RENAME ${name}.txt)
endfunction()

# Boost's licence asks for no notice beside object code.
hangfuzz_ship_notice(cli11 libcli11-dev cli11-devel)
hangfuzz_ship_notice(fmt libfmt-dev)
hangfuzz_ship_notice(nlohmann-json nlohmann-json3-dev json-devel)
hangfuzz_ship_notice(rapidcheck librapidcheck-dev)
hangfuzz_ship_notice(tomlplusplus libtomlplusplus-dev)

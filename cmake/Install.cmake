# `cmake --install`: the program, and the package that find_package(hangfuzz) finds.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(library_folder "${CMAKE_INSTALL_LIBDIR}/hangfuzz")
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/hangfuzz")

# Installs the public header PATH as "hangfuzz/NAME", with those of ours that it includes and no others.
function(hangfuzz_install_header path name)
  get_property(installed GLOBAL PROPERTY hangfuzz_installed_headers)
  if(name IN_LIST installed)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY hangfuzz_installed_headers "${name}")
  cmake_path(GET name PARENT_PATH folder)
  install(FILES "${PROJECT_SOURCE_DIR}/${path}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/hangfuzz/${folder}")
  file(STRINGS "${PROJECT_SOURCE_DIR}/${path}" includes REGEX "^#include \"hangfuzz/")
  list(TRANSFORM includes REPLACE "^#include \"hangfuzz/([^\"]+)\".*" "\\1")
  foreach(included IN LISTS includes)
    hangfuzz_install_header("${included}" "${included}")
  endforeach()
endfunction()

# hangfuzz_install_libraries(EXPORT NAMES...)
function(hangfuzz_install_libraries export)
  foreach(name IN LISTS ARGN)
    set_target_properties(hangfuzz_${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS hangfuzz_${name} EXPORT ${export} ARCHIVE DESTINATION "${library_folder}"
            INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  endforeach()
  install(EXPORT ${export} NAMESPACE hangfuzz:: DESTINATION "${package_folder}")
endfunction()

hangfuzz_install_libraries(hangfuzz-core trace loop sim fuzz real dumps reports sandbox script cli main gtest)
hangfuzz_install_header(loop/hangfuzz.hpp hangfuzz.hpp)
hangfuzz_install_header(cli/gtest.hpp gtest.hpp)
set(components loop main gtest)

if(TARGET hangfuzz_torch)
  hangfuzz_install_libraries(hangfuzz-torch torch)
  hangfuzz_install_header(loop/torch/torch.hpp loop/torch/torch.hpp)
  hangfuzz_install_header(loop/torch/c10d.hpp loop/torch/c10d.hpp)
  install(FILES cmake/LibTorch.cmake DESTINATION "${package_folder}")
  list(APPEND components torch)
endif()

# A program looks for the modules along its RUNPATH, to which CMake adds the folders that it links from.
target_link_directories(hangfuzz_real INTERFACE "$<INSTALL_INTERFACE:${library_folder}>")
set(hangfuzz_gloo_folders "${hangfuzz_libtorch_folder}/lib")
foreach(backend gloo nccl)
  if(TARGET hangfuzz_${backend})
    set_target_properties(hangfuzz_${backend} PROPERTIES INSTALL_RPATH "${hangfuzz_${backend}_folders}")
    install(TARGETS hangfuzz_${backend} LIBRARY DESTINATION "${library_folder}")
    list(APPEND components ${backend})
  endif()
endforeach()

if(HANGFUZZ_BUILD_PROGRAM)
  file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/hangfuzz")
  set_target_properties(hangfuzz PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS hangfuzz)
  # script/interpreter.cpp looks here.
  install(DIRECTORY python/hangfuzz DESTINATION "${CMAKE_INSTALL_BINDIR}/../share/hangfuzz/python"
          PATTERN __pycache__ EXCLUDE)
endif()

# Not at the top of the build folder, where find_package would come upon it whenever bin/ is on the PATH.
set(config "${PROJECT_BINARY_DIR}/to-install/hangfuzz-config")
configure_package_config_file(cmake/hangfuzz-config.cmake.in "${config}.cmake"
                              INSTALL_DESTINATION "${package_folder}" NO_SET_AND_CHECK_MACRO
                              NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file("${config}-version.cmake" COMPATIBILITY SameMajorVersion)
install(FILES "${config}.cmake" "${config}-version.cmake" DESTINATION "${package_folder}")
install(FILES LICENSE TYPE DOC)

# Sets VARIABLE to the file's text as a C++ string literal. CMake runs again when the file changes.
function(hangfuzz_string_literal path variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  set(${variable} "R\"hangfuzz(${text})hangfuzz\"" PARENT_SCOPE)
endfunction()

# Leaves the file alone if it already holds TEXT, so that nothing is rebuilt.
function(hangfuzz_write_if_changed path text)
  file(WRITE "${path}.new" "${text}")
  file(COPY_FILE "${path}.new" "${path}" ONLY_IF_DIFFERENT)
endfunction()

# hangfuzz_embed_sources(TARGET FILES...)
#
# Compiles the text of FILES into TARGET, so that its reports quote them wherever it is installed. A file is
# known by its path from the project's root, as in its sites.
function(hangfuzz_embed_sources target)
  set(code "#include \"hangfuzz/reports/sources.hpp\"\n\n[[maybe_unused]] static const bool embedded[] = {\n")
  foreach(path IN LISTS ARGN)
    hangfuzz_string_literal("${path}" literal)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${path}")
    string(APPEND code "hangfuzz::reports::provide_source(\"${name}\", ${literal}),\n")
  endforeach()
  set(generated "${CMAKE_CURRENT_BINARY_DIR}/${target}_sources.cpp")
  hangfuzz_write_if_changed("${generated}" "${code}};\n")
  target_sources(${target} PRIVATE "${generated}")
endfunction()

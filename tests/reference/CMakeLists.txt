# The checker links the vocabulary alone, so it cannot reach the simulator.
add_library(reference_checker STATIC checker.cpp mutants.cpp random_script.cpp script.cpp)
hangfuzz_own_code(reference_checker)
target_include_directories(reference_checker PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(reference_checker PUBLIC hangfuzz::trace)

hangfuzz_test(reference_test playback.cpp recording.cpp agreement_test.cpp
              LINKS reference_checker hangfuzz::fuzz hangfuzz::scenarios)

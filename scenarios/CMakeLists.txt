# Objects, as nothing refers to a scenario: each registers itself. They are small and all include the same
# headers, so they are compiled in batches; each file has a namespace of its own.
file(GLOB scenarios CONFIGURE_DEPENDS *.cpp)
hangfuzz_folder(scenarios OBJECT ${scenarios} USES loop)
set_target_properties(hangfuzz_scenarios PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)

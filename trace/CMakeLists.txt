hangfuzz_folder(trace
  choice.cpp diagnosis.cpp divergence.cpp environment.cpp files.cpp finding.cpp json_fields.cpp json_record.cpp
  json_result.cpp json_text.cpp origins.cpp pairings.cpp printable.cpp process.cpp rank_set.cpp result.cpp site.cpp
  slip.cpp sockets.cpp suggest.cpp summary.cpp vocabulary.cpp wait_graph.cpp
  LINKS fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(hangfuzz_trace PRIVATE HANGFUZZ_VERSION="${PROJECT_VERSION}")

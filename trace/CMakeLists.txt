hangfuzz_folder(trace
  choice.cpp files.cpp finding.cpp origins.cpp rank_set.cpp site.cpp suggest.cpp vocabulary.cpp
  LINKS fmt::fmt nlohmann_json::nlohmann_json)

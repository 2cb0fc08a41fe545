hangfuzz_folder(dumps
  assemble.cpp channels.cpp doubts.cpp dump.cpp entry_call.cpp export.cpp inputs.cpp judge.cpp one_job.cpp pickler.cpp
  read_json.cpp read_pickle.cpp series.cpp stacks.cpp stall.cpp tree.cpp
  USES trace LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

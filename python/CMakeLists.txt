add_subdirectory(sandbox)
hangfuzz_folder(python
  channel.cpp installation.cpp interpreter.cpp memory.cpp parcels.cpp processes.cpp proxy.cpp real.cpp restart.cpp
  script.cpp snapshots.cpp
  USES trace loop LINKS hangfuzz_sandbox fmt::fmt)

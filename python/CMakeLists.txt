add_subdirectory(sandbox)
hangfuzz_folder(python
  agreements.cpp channel.cpp host.cpp installation.cpp interpreter.cpp memory.cpp output_relay.cpp parcels.cpp processes.cpp
  proxy.cpp real.cpp remarks.cpp restart.cpp script.cpp snapshots.cpp store.cpp training.cpp
  USES trace loop LINKS hangfuzz_sandbox fmt::fmt)

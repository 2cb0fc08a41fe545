hangfuzz_folder(script
  agreements.cpp channel.cpp host.cpp installation.cpp interpreter.cpp memory.cpp output_relay.cpp processes.cpp
  proxy.cpp real.cpp remarks.cpp restart.cpp script.cpp shape_only_payloads.cpp snapshots.cpp store.cpp training.cpp
  USES trace loop LINKS hangfuzz::sandbox fmt::fmt)
# Its name in the first release.
add_library(hangfuzz::python ALIAS hangfuzz_script)

hangfuzz_folder(script
  channel.cpp forked_rank.cpp host.cpp installation.cpp interpreter.cpp launch.cpp lone_work.cpp memory.cpp output_relay.cpp processes.cpp
  proxy.cpp real.cpp real_result.cpp restart.cpp script.cpp shape_only_payloads.cpp shared_choices.cpp snapshots.cpp
  test_log.cpp training.cpp verbs.cpp
  USES trace loop LINKS hangfuzz::sandbox fmt::fmt)
# Its name in the first release.
add_library(hangfuzz::python ALIAS hangfuzz_script)

hangfuzz_folder(sandbox
  caller.cpp file_times.cpp filter.cpp guest.cpp history.cpp image.cpp library_files.cpp network.cpp node_disks.cpp overlay.cpp
  paths.cpp recording.cpp scratch.cpp sockets.cpp supervisor.cpp syscalls.cpp
  USES trace LINKS Threads::Threads)

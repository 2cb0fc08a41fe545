hangfuzz_folder(loop
  buffer.cpp elements.cpp group.cpp loop.cpp membership.cpp points.cpp rank.cpp store.cpp
  USES trace LINKS fmt::fmt)

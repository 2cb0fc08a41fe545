file(GLOB blocks CONFIGURE_DEPENDS blocks/*.cpp)
hangfuzz_folder(loop
  buffer.cpp elements.cpp group.cpp loop.cpp membership.cpp points.cpp rank.cpp store.cpp ${blocks}
  USES trace LINKS fmt::fmt)
hangfuzz_expose(hangfuzz_loop "${CMAKE_CURRENT_SOURCE_DIR}/hangfuzz.hpp" hangfuzz.hpp)

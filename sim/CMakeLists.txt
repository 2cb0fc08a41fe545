hangfuzz_folder(sim
  call_window.cpp chooser.cpp early_finish.cpp engine.cpp fiber.cpp first_uses.cpp groups.cpp matcher.cpp
  memory.cpp movement.cpp open_accesses.cpp overflow.cpp rank_accesses.cpp rank_calls.cpp rank_groups.cpp
  rank_main.cpp rank_reports.cpp rank_store.cpp rank_waits.cpp restarts.cpp scheduler.cpp simulator.cpp
  skipped_call.cpp snapshot.cpp stacks.cpp streams.cpp
  USES trace loop LINKS Boost::fiber Boost::context fmt::fmt)

# Without probes a loop's large local array could step over its stack's guard, into another rank's stack.
target_compile_options(hangfuzz_sim INTERFACE -fstack-clash-protection)

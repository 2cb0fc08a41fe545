hangfuzz_folder(fuzz
  bookmark.cpp boundary_plans.cpp branches.cpp campaign.cpp case_store.cpp channel.cpp child.cpp deciding_test.cpp
  exhaustive.cpp explorer.cpp extent.cpp findings.cpp interrupt.cpp journal.cpp late_tests.cpp loop_sandbox.cpp merge.cpp
  moving_tests.cpp outdated_turns.cpp packet.cpp plain_run.cpp plan_order.cpp process_control.cpp random_plans.cpp rank_process.cpp refine.cpp
  rejoining.cpp remote_memory.cpp reordering.cpp serve.cpp shrink.cpp single_run.cpp space.cpp totals.cpp uncut_control.cpp
  worker.cpp
  USES trace loop sim LINKS hangfuzz::sandbox rapidcheck fmt::fmt nlohmann_json::nlohmann_json)

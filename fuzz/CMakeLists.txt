hangfuzz_folder(fuzz
  bookmark.cpp boundary_plans.cpp branches.cpp campaign.cpp case_store.cpp child.cpp deciding_test.cpp
  late_tests.cpp moving_tests.cpp exhaustive.cpp explorer.cpp findings.cpp
  interrupt.cpp journal.cpp merge.cpp plan_order.cpp random_plans.cpp refine.cpp reordering.cpp serve.cpp shrink.cpp
  single_run.cpp space.cpp totals.cpp uncut_control.cpp worker.cpp
  USES trace loop sim LINKS rapidcheck fmt::fmt nlohmann_json::nlohmann_json)

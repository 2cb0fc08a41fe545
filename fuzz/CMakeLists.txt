hangfuzz_folder(fuzz
  bookmark.cpp boundary_plans.cpp campaign.cpp case_store.cpp child.cpp exhaustive.cpp explorer.cpp findings.cpp
  interrupt.cpp journal.cpp merge.cpp random_plans.cpp refine.cpp reordering.cpp serve.cpp shrink.cpp
  single_run.cpp space.cpp totals.cpp uncut_control.cpp worker.cpp
  USES trace loop sim LINKS rapidcheck fmt::fmt nlohmann_json::nlohmann_json)

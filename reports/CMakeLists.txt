include(Embed.cmake)

hangfuzz_folder(reports
  advice.cpp escape.cpp fold.cpp github.cpp hints.cpp junit.cpp keys.cpp outputs.cpp pattern.cpp perfetto.cpp postmortem.cpp
  report.cpp sarif.cpp saved.cpp sources.cpp terminal.cpp text.cpp text_finding.cpp timeline.cpp wording.cpp
  dumps/assemble.cpp dumps/channels.cpp dumps/dump.cpp dumps/entry_call.cpp dumps/export.cpp dumps/inputs.cpp
  dumps/judge.cpp dumps/one_job.cpp dumps/pickler.cpp dumps/read_json.cpp dumps/read_pickle.cpp dumps/stacks.cpp
  dumps/stall.cpp dumps/tree.cpp
  html/lanes.cpp html/markup.cpp html/page.cpp
  USES trace
  LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

foreach(asset page.css page.js)
  hangfuzz_string_literal("${CMAKE_CURRENT_SOURCE_DIR}/html/${asset}" literal)
  hangfuzz_write_if_changed("${CMAKE_CURRENT_BINARY_DIR}/${asset}.inc" "${literal}\n")
endforeach()
target_include_directories(hangfuzz_reports PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

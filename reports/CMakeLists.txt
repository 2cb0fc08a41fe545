include(Embed.cmake)

hangfuzz_folder(reports
  advice.cpp decisions.cpp escape.cpp fold.cpp github.cpp hints.cpp junit.cpp keys.cpp outputs.cpp pattern.cpp
  perfetto.cpp postmortem.cpp report.cpp sarif.cpp saved.cpp sources.cpp terminal.cpp text.cpp text_finding.cpp
  timeline.cpp turns.cpp wording.cpp
  accept.cpp html/lanes.cpp html/markup.cpp html/page.cpp
  USES trace dumps
  LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

foreach(asset page.css page.js)
  hangfuzz_string_literal("${CMAKE_CURRENT_SOURCE_DIR}/html/${asset}" literal)
  hangfuzz_write_if_changed("${CMAKE_CURRENT_BINARY_DIR}/${asset}.inc" "${literal}\n")
endforeach()
target_include_directories(hangfuzz_reports PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

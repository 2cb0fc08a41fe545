hangfuzz_folder(reports
  advice.cpp escape.cpp hints.cpp sources.cpp terminal.cpp text.cpp text_finding.cpp wording.cpp
  USES trace
  LINKS fmt::fmt)

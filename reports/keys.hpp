// The names by which a project accepts findings. Users commit them, so no release may change one.
#pragma once

#include <string>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

// As identity_of, with the text of each line in place of its number, so that edits elsewhere leave it alone.
std::string key_of(const Finding& finding);
std::string key_of(const Warning& warning);
// The same without a crash's error. Stored keys of crashes may have this form, and accept any error there.
std::string key_of_lines(const Finding& finding);

// For the findings that have none yet.
void fill_in_keys(Result& result);

}  // namespace hangfuzz::reports

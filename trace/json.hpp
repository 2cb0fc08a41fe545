// The JSON form of the vocabulary, shared by results, cases, records and the pipes between processes.
// Readers throw BadInput or nlohmann::json::exception; parse_json and read_document turn both into BadInput.
#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz {

using Json = nlohmann::ordered_json;

inline constexpr int result_format = 1;
inline constexpr int case_format = 1;
inline constexpr int record_format = 1;

void to_json(Json& json, const Choice& choice);
void from_json(const Json& json, Choice& choice);
void to_json(Json& json, const AppliedChoice& applied);
void from_json(const Json& json, AppliedChoice& applied);
void to_json(Json& json, const RankRecord& record);
void from_json(const Json& json, RankRecord& record);
void to_json(Json& json, const GroupRecord& group);
void from_json(const Json& json, GroupRecord& group);
void to_json(Json& json, const Trace& trace);
void from_json(const Json& json, Trace& trace);
// Without Finding::trace, which is large: whoever wants it stores it beside the finding.
void to_json(Json& json, const Finding& finding);
void from_json(const Json& json, Finding& finding);
void to_json(Json& json, const Warning& warning);
void from_json(const Json& json, Warning& warning);
void to_json(Json& json, const HandledError& error);
void from_json(const Json& json, HandledError& error);
void to_json(Json& json, const Result& result);
void from_json(const Json& json, Result& result);
void to_json(Json& json, const Case& saved);
void from_json(const Json& json, Case& saved);

// The file that a real job leaves, and `hangfuzz diagnose` reads.
std::string to_record(const Trace& trace);
Trace from_record(std::string_view text);

// Text that is not valid UTF-8 is repaired, never fatal.
std::string to_text(const Json& json, int indent = 2);
// Refuses nesting past the stated limit.
Json parse_json(std::string_view text);
// Parses the file and hands it to `read`. An error names the file, `what` it should have been, and the cause.
void read_document(const std::filesystem::path& path, std::string_view what,
                   const std::function<void(const Json&)>& read);
// Refuses a document whose "format" is missing or newer than `newest`.
void check_format(const Json& json, int newest);

}  // namespace hangfuzz

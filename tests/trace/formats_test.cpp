#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz {
namespace {

using ::testing::HasSubstr;

std::string sample(const std::string& name) {
  return read_file(HANGFUZZ_SOURCE_DIR "/tests/trace/formats/" + name, 1U << 20U);
}

// Why a good case is refused once `from` is replaced by `to`.
std::string refusal(const std::string& from, const std::string& to) {
  std::string text = sample("case-1.json");
  text.replace(text.find(from), from.size(), to);
  try {
    parse_json(text).get<Case>();
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

TEST(StoredFormats, ACaseOfFormat1OpensWhole) {
  const Json json = parse_json(sample("case-1.json"));
  const auto saved = json.get<Case>();
  EXPECT_EQ(saved.plan, (Plan{2, {{"amp.overflow", 1, 0, true}}}));
  EXPECT_EQ(Json(saved), json);
}

TEST(StoredFormats, AResultOfFormat1OpensWhole) {
  const Json json = parse_json(sample("result-1.json"));
  const Json again = json.get<Result>();
  // A later version may add fields, and may change none.
  for (const Json& change : Json::diff(json, again)) EXPECT_EQ(change["op"], "add") << change;
  EXPECT_EQ(json.get<Result>().verdict(), Verdict::mismatch);
}

TEST(StoredFormats, ADamagedCaseIsRefusedWithItsCause) {
  EXPECT_THAT(refusal("\"format\": 1", "\"format\": 2"), HasSubstr("it has format 2"));
  EXPECT_THAT(refusal("\"choices\"", "\"choises\""), HasSubstr("did you mean 'choices'"));
  EXPECT_THAT(refusal("\"world_size\": 2", "\"world_size\": 0"), HasSubstr("'world_size' must be from 1"));
  EXPECT_THAT(refusal("\"rank\": 1", "\"rank\": 2"), HasSubstr("a choice is for rank 2"));
  EXPECT_THAT(refusal("\"occurrence\": 0", "\"occurrence\": -1"),
              HasSubstr("'occurrence' must be a whole number"));
  EXPECT_THAT(refusal("true", "\"yes\""), HasSubstr("'value' must be"));
  EXPECT_THAT(refusal("\"nccl\"", "\"mpi\""), HasSubstr("'backend' cannot be \"mpi\""));
  EXPECT_THAT(refusal("]", ""), HasSubstr("it is not JSON"));
  EXPECT_THAT(refusal("true", std::string(100'000, '[')), HasSubstr("nested deeper"));
  EXPECT_EQ(refusal("{", "\xef\xbb\xbf{\r\n"), "accepted");
}

}  // namespace
}  // namespace hangfuzz

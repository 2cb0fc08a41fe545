#include "hangfuzz/real/launcher.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <map>

#include "hangfuzz/real/switchboard.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real {
namespace {

using Variables = std::map<std::string, std::string>;
using Kind = Message::Kind;

std::optional<Launch> launch_in(Variables variables, const Variables& more = {}) {
  for (const auto& [name, value] : more) variables[name] = value;
  return find_launch(
      [&](const char* name) { return variables.contains(name) ? variables[name].c_str() : nullptr; });
}

std::string refusal_of(const Variables& variables, const Variables& more = {}) {
  try {
    launch_in(variables, more);
  } catch (const BadInput& error) {
    return error.what();
  }
  return "no refusal";
}

const Variables torchrun{{"RANK", "5"},
                         {"WORLD_SIZE", "8"},
                         {"LOCAL_RANK", "1"},
                         {"LOCAL_WORLD_SIZE", "4"},
                         {"MASTER_ADDR", "node1"},
                         {"MASTER_PORT", "29500"},
                         {"TORCHELASTIC_RUN_ID", "job"}};
const Variables srun{{"SLURM_PROCID", "3"},         {"SLURM_STEP_NUM_TASKS", "16"},
                     {"SLURM_JOB_ID", "42"},        {"SLURM_STEP_ID", "0"},
                     {"SLURM_STEP_NUM_NODES", "4"}, {"SLURM_STEP_NODELIST", "gpu[07-09,12]-ib,login"}};

TEST(Launcher, TorchrunKeepsItsOwnPort) {
  const Launch launch = launch_in(torchrun).value();
  EXPECT_EQ(std::tuple(launch.rank, launch.world_size, launch.local_rank, launch.local_size),
            std::tuple(5, 8, 1, 4));
  EXPECT_EQ(to_string(launch.hub), "node1:29502");
  EXPECT_EQ(launch_in(torchrun, {{"HANGFUZZ_PORT", "7000"}}).value().hub.port, 7000);
}

TEST(Launcher, OneMachineOpensNoPort) {
  const Endpoint hub = launch_in(torchrun, {{"LOCAL_WORLD_SIZE", "8"}}).value().hub;
  EXPECT_EQ(hub.host, "");
  EXPECT_NE(hub.local_name,
            launch_in(torchrun, {{"LOCAL_WORLD_SIZE", "8"}, {"MASTER_PORT", "1"}}).value().hub.local_name);
}

TEST(Launcher, SrunFindsTheFirstNode) {
  const Launch launch = launch_in(srun, {{"PMI_RANK", "3"}, {"PMI_SIZE", "16"}}).value();
  EXPECT_EQ(std::tuple(launch.launcher, launch.rank, launch.world_size), std::tuple("srun", 3, 16));
  EXPECT_EQ(launch.hub.host, "gpu07-ib");
  EXPECT_NE(launch.hub.port, launch_in(srun, {{"SLURM_STEP_ID", "1"}}).value().hub.port);
  EXPECT_EQ(launch_in(srun, torchrun).value().rank, 5);
}

TEST(Launcher, ABatchScriptIsNoRank) {
  EXPECT_FALSE(launch_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"}, {"SLURM_JOB_ID", "42"}}));
}

TEST(Launcher, BadVariablesAreNamed) {
  EXPECT_EQ(refusal_of(torchrun, {{"RANK", "8"}}), "RANK must be a number from 0 to 7, not '8'");
  EXPECT_EQ(refusal_of(torchrun, {{"MASTER_PORT", "http"}}),
            "MASTER_PORT must be a number from 1 to 65533, not 'http'");
  EXPECT_EQ(refusal_of({{"OMPI_COMM_WORLD_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "4"}}),
            "mpirun started ranks on several machines: set MASTER_ADDR to rank 0's on all of them");
}

class Admission : public ::testing::Test {
 protected:
  Link knock() {
    auto ends = socket_pair();
    board_.admit(std::move(ends.first));
    return Link{std::move(ends.second)};
  }
  Link greet(const std::string& job, int rank, const std::string& machine) {
    Link link = knock();
    link.send({Kind::hello, {protocol_version, job, std::to_string(rank), "3", machine}});
    return link;
  }
  // Empty if the hub hung up without a word.
  std::vector<std::string> answer_to(Link& link) {
    std::optional<Message> answer;
    board_.serve(seconds_from_now(60), [&] { return (answer = link.take(4096)) || !link.is_open(); });
    return answer ? answer->fields : std::vector<std::string>{};
  }

  Switchboard board_{3, "job"};
};

TEST_F(Admission, StrangersDoNotDisturbTheJob) {
  Link first = greet("job", 0, "a");
  Link twin = greet("job", 0, "a");
  Link foreign = greet("other", 1, "a");
  Link browser = knock();
  const std::string_view request = "GET / HTTP/1.1\r\n\r\n";
  ASSERT_EQ(write(browser.socket().get(), request.data(), request.size()), std::ssize(request));
  EXPECT_EQ(answer_to(twin).at(1), "another process has this rank");
  EXPECT_TRUE(answer_to(foreign).at(1).starts_with("another job uses this address"));
  EXPECT_TRUE(answer_to(browser).empty());
  EXPECT_FALSE(browser.is_open());

  Link second = greet("job", 1, "b");
  Link third = greet("job", 2, "a");
  board_.serve(seconds_from_now(60), [&] { return board_.seats()[1].link && board_.seats()[2].link; });
  board_.start();
  EXPECT_EQ(answer_to(second), (std::vector<std::string>{"0", "1", ""}));
  EXPECT_EQ(answer_to(third), (std::vector<std::string>{"1", "2", ""}));
}

TEST_F(Admission, ADamagedRecordIsRefused) {
  Link link = greet("job", 0, "a");
  RankReport report{.record = {.events = {{.call = {.op = Op::barrier, .group = 4}}}}};
  link.send({Kind::report, {encode(report)}});
  board_.serve(seconds_from_now(60), [&] { return board_.seats()[0].report.has_value(); });
  EXPECT_EQ(board_.seats()[0].report.value().message,
            "a rank's record cannot be read: it names a group or a rank that does not exist");
}

}  // namespace
}  // namespace hangfuzz::real

// A rank's process as its proxy sees it. For a while it may be only a transcript: see snapshots.hpp.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string>

#include "hangfuzz/script/processes.hpp"

namespace hangfuzz::script {

class RankProcess {
 public:
  virtual ~RankProcess() = default;

  virtual void send(const Message& message) = 0;
  virtual Message receive() = 0;
  // The file that holds the payloads of its calls.
  [[nodiscard]] virtual int payloads() const = 0;
  // As sandbox::Supervisor::take_written, for its main thread.
  virtual std::set<std::string> take_written() = 0;
  // Of the names of those that the run has made or changed.
  virtual std::uint64_t digest_of_files() = 0;

  // The engine is about to read a call's input, or the rank a call's output.
  virtual void pass_input(std::span<std::byte> /*values*/) {}
  virtual void pass_output(std::span<const std::byte> /*values*/) {}
  // The engine has acted on a question, and has yet to answer.
  virtual void before_answer(std::string_view /*verb*/) {}
  // The run has varied a point of which the rank had only given notice.
  virtual void vary_unasked() { Message::garbled(); }
  // From here on, what it does depends on more than the answers and the files.
  virtual void stop_copying() {}
};

}  // namespace hangfuzz::script

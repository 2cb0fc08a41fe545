// Writes plain data as a pickle of protocol 2, sharing equal texts as PyTorch's pickler does.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "hangfuzz/dumps/opcodes.hpp"

namespace hangfuzz::dumps {

class Pickler {
 public:
  Pickler();

  Pickler& text(std::string_view value);
  Pickler& integer(std::int64_t value);
  Pickler& boolean(bool value) { return put(value ? Opcode::newtrue : Opcode::newfalse); }
  Pickler& none() { return put(Opcode::none); }
  Pickler& pair_of_last_two() { return put(Opcode::tuple2); }
  Pickler& begin_list() { return put(Opcode::empty_list).put(Opcode::mark); }
  Pickler& end_list() { return put(Opcode::appends); }
  // Keys and values follow in turn.
  Pickler& begin_dict() { return put(Opcode::empty_dict).put(Opcode::mark); }
  Pickler& end_dict() { return put(Opcode::setitems); }
  std::string finish() &&;

 private:
  Pickler& put(Opcode opcode, std::uint64_t argument = 0, std::size_t argument_bytes = 0);

  std::string bytes_;
  std::map<std::string, std::uint32_t, std::less<>> memo_;
};

}  // namespace hangfuzz::dumps

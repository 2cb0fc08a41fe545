#pragma once

#include <functional>
#include <string>

#include "reference/script.hpp"

namespace hangfuzz::reference {

// Every script that differs from this one in one call of one rank: dropped, repeated, swapped with the rank's
// next call, or altered in its op, count, dtype, root or peer, or reduction.
void for_each_mutant(const Script& script,
                     const std::function<void(const Script&, const std::string& what)>& visit);

}  // namespace hangfuzz::reference

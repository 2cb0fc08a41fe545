#include "hangfuzz/fuzz/journal.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>
#include <type_traits>

#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::fuzz {
namespace {

// Each is followed by the point's name.
struct PackedChoice {
  int rank;
  std::uint64_t occurrence;
  Value value;
  std::size_t name_size;
};
static_assert(std::is_trivially_copyable_v<PackedChoice>);

}  // namespace

std::unique_ptr<Journal, Journal::Unmap> Journal::create() {
  void* memory = mmap(nullptr, sizeof(Journal), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc{};
  return std::unique_ptr<Journal, Unmap>{new (memory) Journal{}};
}

void Journal::Unmap::operator()(Journal* journal) const { munmap(journal, sizeof(Journal)); }

void Journal::begin_run(std::uint64_t number, const Plan& plan) {
  current_run = number;
  plan_size = 0;
  const auto append = [&](const void* bytes, std::size_t size) {
    std::memcpy(plan_bytes.data() + plan_size, bytes, size);
    plan_size += size;
  };
  append(&plan.world_size, sizeof plan.world_size);
  for (const Choice& choice : plan.choices) {
    const PackedChoice packed{choice.rank, choice.occurrence, choice.value, choice.point.size()};
    if (plan_size + sizeof packed + packed.name_size > plan_bytes.size()) break;
    append(&packed, sizeof packed);
    append(choice.point.data(), packed.name_size);
  }
}

Plan Journal::current_plan() const {
  Plan plan;
  std::memcpy(&plan.world_size, plan_bytes.data(), sizeof plan.world_size);
  // A loop that writes wildly may have hit this memory too, so the sizes are checked.
  const std::size_t end = std::min(plan_size, plan_bytes.size());
  for (std::size_t at = sizeof plan.world_size; at + sizeof(PackedChoice) <= end;) {
    PackedChoice packed{};
    std::memcpy(&packed, plan_bytes.data() + at, sizeof packed);
    at += sizeof packed;
    if (packed.name_size > end - at) break;
    plan.choices.push_back(
        {{plan_bytes.data() + at, packed.name_size}, packed.rank, packed.occurrence, packed.value});
    at += packed.name_size;
  }
  return plan;
}

std::uint64_t hash_share(std::uint64_t number, std::uint64_t hash) { return mix(mix(hash, number), hash); }

}  // namespace hangfuzz::fuzz

#include "real/operations.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::testing {
namespace {

using Values = std::vector<double>;

void expect(const Buffer& buffer, const Values& wanted, Site site = {}) {
  const Values found = buffer.read(site);
  if (found == wanted) return;
  const auto at = std::ranges::mismatch(found, wanted).in1 - found.begin();
  throw RankError{std::string{name_of(buffer.dtype())} + " element " + std::to_string(at) + " is " +
                      std::to_string(found.at(at)) + ", not " + std::to_string(wanted.at(at)),
                  site};
}

Values tabulate(int count, const std::function<double(int)>& value) {
  Values values;
  for (int index = 0; index < count; ++index) values.push_back(value(index));
  return values;
}

double combine(Reduction reduction, DType dtype, const Values& operands) {
  const auto fold = [&](auto step) {
    return std::accumulate(operands.begin() + 1, operands.end(), static_cast<int>(operands.front()),
                           [&](int total, double next) { return step(total, static_cast<int>(next)); });
  };
  switch (reduction) {
    case Reduction::sum:
      return dtype == DType::boolean ? fold(std::bit_or{}) : fold(std::plus{});
    case Reduction::avg:
      return static_cast<double>(fold(std::plus{})) / static_cast<double>(operands.size());
    case Reduction::product:
      return fold(std::multiplies{});
    case Reduction::min:
      return std::ranges::min(operands);
    case Reduction::max:
      return std::ranges::max(operands);
    case Reduction::bit_and:
      return fold(std::bit_and{});
    case Reduction::bit_or:
      return fold(std::bit_or{});
    default:
      return fold(std::bit_xor{});
  }
}

// Runs each operation through `Calls`, which is a Group or its async().
template <class Calls>
class Checks {
 public:
  Checks(Rank& rank, const Group& group, Calls calls, DType dtype)
      : rank_(&rank), group_(group), calls_(calls), dtype_(dtype), own_(group.rank()), size_(group.size()) {}

  void reductions() const {
    const bool gloo = rank_->driver().placement().backend == Backend::gloo;
    using enum Reduction;
    for (const Reduction reduction : {sum, avg, product, min, max, bit_and, bit_or, bit_xor}) {
      const bool exists = reduction >= bit_and ? gloo && !is_floating(dtype_)
                                               : (gloo || dtype_ != DType::i16) &&
                                                     (reduction != avg || dtype_ != DType::boolean);
      // NCCL multiplies by 1/size first, which is exact only for a power of two.
      if (exists && (reduction != avg || gloo || (size_ & (size_ - 1)) == 0)) reduce_with(reduction);
    }
  }

  void movements() const {
    const int root = size_ - 1;
    const int global_root = group_.global_rank(root);
    const Values gathered = tabulate(2 * size_, [&](int at) { return label(at / 2, at % 2); });

    const Buffer shared = own_labels(2);
    finish([&] { return calls_.broadcast(shared, global_root); });
    expect(shared, {label(root, 0), label(root, 1)});

    const Buffer all = rank_->zeros(2L * size_, dtype_);
    finish([&] { return calls_.all_gather(all, own_labels(2)); });
    expect(all, gathered);

    const Buffer at_root = own_ == root ? rank_->zeros(2L * size_, dtype_) : Buffer{};
    finish([&] { return calls_.gather(at_root, own_labels(2), global_root); });
    if (own_ == root) expect(at_root, gathered);

    const Buffer part = rank_->zeros(2, dtype_);
    finish([&] { return calls_.scatter(part, at_root, global_root); });
    expect(part, {label(own_, 0), label(own_, 1)});

    const Buffer swapped = own_labels(size_);
    finish([&] { return calls_.all_to_all(swapped, swapped); });
    expect(swapped, tabulate(size_, [&](int from) { return label(from, own_); }));

    uneven_all_to_all();
    finish([&] { return calls_.barrier(); });
  }

  void transfers() const {
    if (size_ == 1) return;
    const int before = (own_ + size_ - 1) % size_;
    const int next = group_.global_rank((own_ + 1) % size_);
    const Buffer along = rank_->zeros(2, dtype_);
    if (own_ > 0) finish([&] { return calls_.recv(along, group_.global_rank(before), 7); });
    if (own_ + 1 < size_) finish([&] { return calls_.send(own_labels(2), next, 7); });
    if (own_ > 0) expect(along, {label(before, 0), label(before, 1)});

    const Buffer around = rank_->zeros(2, dtype_);
    finish([&] {
      return calls_.batch(
          {P2POp::send(own_labels(2), next), P2POp::recv(around, group_.global_rank(before))});
    });
    expect(around, {label(before, 0), label(before, 1)});
  }

 private:
  template <class Call>
  static void finish(Call call) {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
    } else {
      call().wait();
    }
  }

  // Small enough for every dtype, and different for neighbours.
  [[nodiscard]] double label(int member, int at) const {
    return dtype_ == DType::boolean ? (member + at) % 2 : (member * 7 + at * 3 + 1) % 101;
  }
  [[nodiscard]] Buffer own_labels(int count) const {
    return rank_->buffer(tabulate(count, [&](int at) { return label(own_, at); }), dtype_);
  }

  void reduce_with(Reduction reduction) const {
    // Most operands are 1, so that no total overflows an i8.
    const auto operand = [&](int member, int at) -> double {
      if (dtype_ == DType::boolean) return at % 3 == 2 ? 1 : (member + at) % 2;
      return member == at % size_ ? 1 + (reduction == Reduction::avg ? size_ : 2 + at % 3) : 1;
    };
    const int count = 3 * size_;
    const Values own = tabulate(count, [&](int at) { return operand(own_, at); });
    const Values total = tabulate(count, [&](int at) {
      return combine(reduction, dtype_, tabulate(size_, [&](int member) { return operand(member, at); }));
    });

    const Buffer everywhere = rank_->buffer(own, dtype_);
    finish([&] { return calls_.all_reduce(everywhere, reduction); });
    expect(everywhere, total);

    const Buffer rooted = rank_->buffer(own, dtype_);
    finish([&] { return calls_.reduce(rooted, group_.global_rank(size_ / 2), reduction); });
    expect(rooted, own_ == size_ / 2 ? total : own);

    const Buffer input = rank_->buffer(own, dtype_);
    const Buffer part = rank_->zeros(3, dtype_);
    finish([&] { return calls_.reduce_scatter(part, input, reduction); });
    expect(part, tabulate(3, [&](int at) { return total[3 * own_ + at]; }));
    expect(input, own);
  }

  void uneven_all_to_all() const {
    const auto share = [](int from, int to) { return (from + 2 * to + 1) % 3; };
    Splits splits;
    Values sent;
    Values wanted;
    for (int member = 0; member < size_; ++member) {
      splits.input.push_back(share(own_, member));
      splits.output.push_back(share(member, own_));
      sent.insert(sent.end(), share(own_, member), label(own_, member));
      wanted.insert(wanted.end(), share(member, own_), label(member, own_));
    }
    const Buffer received = rank_->zeros(std::ssize(wanted), dtype_);
    finish([&] { return calls_.all_to_all(received, rank_->buffer(sent, dtype_), splits); });
    expect(received, wanted);
  }

  Rank* rank_;
  Group group_;
  Calls calls_;
  DType dtype_;
  int own_;
  int size_;
};

void check_group(Rank& rank, const Group& group, DType dtype) {
  const auto run = [](const auto& checks) {
    checks.reductions();
    checks.movements();
    checks.transfers();
  };
  run(Checks{rank, group, group, dtype});
  run(Checks{rank, group, group.async(), dtype});
}

// Several megabytes, with no host read between the steps: only the streams' order makes this come out right.
void check_chain(Rank& rank) {
  const Group& world = rank.world();
  const double size = rank.world_size();
  const Buffer large = rank.zeros(600'000);
  const Buffer copy = rank.zeros(600'000);
  large.add(1);
  const Work first = world.async().all_reduce(large);
  const Work second = world.async().all_reduce(large);
  second.wait();
  copy.copy_from(large);
  copy.add(large, 2);
  world.all_reduce(copy, Reduction::max);
  rank.synchronize();
  if (!first.is_completed()) throw RankError{"a call is still pending after a later one's wait", Site{}};
  expect(copy, Values(600'000, 3 * size * size));
  world.all_reduce(rank.zeros(0));
  world.all_reduce(rank.shape_only(1000));
}

// LibTorch gives an empty tensor a null address. Its rank must still meet the others.
void check_empty_views(Rank& rank) {
  const Group& world = rank.world();
  const Buffer nothing = rank.view(nullptr, 0, DType::f32, rank.current_device(), nullptr);
  const std::int64_t own = rank.id() == 0 ? 0 : 1;
  Splits splits{.output = std::vector<std::int64_t>(world.size(), 1),
                .input = std::vector<std::int64_t>(world.size(), own)};
  splits.output.front() = 0;
  const Buffer received = rank.zeros(world.size() - 1);
  world.all_to_all(received, own == 0 ? nothing : rank.buffer(Values(world.size(), rank.id())), splits);
  expect(received, tabulate(world.size() - 1, [](int from) { return from + 1; }));
  world.all_gather(nothing, nothing);
  world.gather(nothing, nothing, 0);
  world.scatter(nothing, nothing, 0);
}

void check_store(Rank& rank) {
  const Store store = rank.store();
  const std::string bytes{"a\0\xff", 3};
  if (store.add("arrived", 2) == 2L * rank.world_size()) store.set("all", bytes);
  if (store.get("all") != bytes || store.contains("other")) throw RankError{"the store is wrong", Site{}};
}

}  // namespace

Loop every_operation() {
  const auto body = [](Rank& rank) {
    using enum DType;
    for (const DType dtype : {f16, bf16, f32, f64, i8, u8, i16, i32, i64, boolean})
      check_group(rank, rank.world(), dtype);
    check_chain(rank);
    check_empty_views(rank);
    check_store(rank);

    std::vector<int> odd_or_last{rank.world_size() - 1};
    for (int member = 1; member + 1 < rank.world_size(); member += 2) odd_or_last.push_back(member);
    if (const Group made = rank.new_group(odd_or_last); made.is_member()) check_group(rank, made, f32);

    // In falling order, and without rank 0, which still has a call outstanding.
    const Work outstanding = rank.world().async().all_reduce(rank.zeros(1));
    const Group half = rank.world().split(rank.id() == 0 ? -1 : (rank.id() - 1) / 2, -rank.id());
    if (half.is_member()) {
      if (!std::ranges::is_sorted(half.members(), std::greater{}))
        throw RankError{"a split ignored its keys", Site{}};
      check_group(rank, half, i64);
    }
    outstanding.wait();
  };
  return {.name = "every-operation", .body = body};
}

}  // namespace hangfuzz::testing

#include "support/random_program.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <sstream>
#include <utility>

namespace hangfuzz::testing {
namespace {

using How = Breakage::How;

// The standard's distributions differ between libraries; a remainder does not.
struct Dice {
  std::mt19937_64 engine;
  int below(std::size_t bound) { return static_cast<int>(engine() % bound); }
  template <class Items>
  auto among(const Items& items) {
    return items[below(items.size())];
  }
};

bool reduces(Op op) { return op == Op::all_reduce || op == Op::reduce || op == Op::reduce_scatter; }

int index_in(const std::vector<int>& members, int rank) {
  const auto found = std::ranges::find(members, rank);
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

bool takes_part(const Program& program, const Step& step, int rank) {
  if (step.op == Op::send && !step.batched) return rank == step.root || rank == step.peer;
  return index_in(program.groups[step.group], rank) >= 0;
}

// Small enough that every reduction of up to 8 ranks is exact in every dtype.
double input_value(const Step& step, int rank, std::int64_t at) {
  const std::int64_t mixed = (std::int64_t{rank} * 7 + step.count * 3 + at) % 5;
  if (step.dtype == DType::boolean) return static_cast<double>(mixed % 2);
  if (step.reduction == Reduction::product) return mixed == 0 ? 2 : 1;
  return static_cast<double>(mixed);
}

std::int64_t share(const Step& step, int from, int to) {
  return step.uneven ? (step.count + std::int64_t{from} * 2 + to) % 4 : step.count;
}

std::int64_t input_count(const Step& step, int member, int size) {
  if (step.op == Op::reduce_scatter || step.op == Op::scatter) return step.count * size;
  if (step.op != Op::all_to_all) return step.count;
  std::int64_t total = 0;
  for (int to = 0; to < size; ++to) total += share(step, member, to);
  return total;
}

Step altered(Step step, How how, const std::vector<int>& members) {
  if (how == How::op) step.op = step.op == Op::all_reduce ? Op::all_gather : Op::all_reduce;
  if (how == How::count) step.count += 100;
  if (how == How::dtype) step.dtype = step.dtype == DType::f64 ? DType::f32 : DType::f64;
  if (how == How::root) step.root = members[(index_in(members, step.root) + 1) % members.size()];
  if (how == How::reduction)
    step.reduction = step.reduction == Reduction::max ? Reduction::min : Reduction::max;
  return step;
}

bool applies(How how, const Step& step) {
  if (how == How::op) return step.op != Op::send;
  if (how == How::count) return step.op != Op::barrier && !step.uneven;
  if (how == How::dtype) return step.op != Op::barrier;
  if (how == How::root) return has_root(step.op);
  return how != How::reduction || reduces(step.op);
}

// Makes the call through `calls`, and hands it with its output buffer to `done`.
template <class Calls, class Done>
void make_call(Rank& rank, const Group& group, const Calls& calls, const Step& step, Site site,
               const Done& done) {
  const int size = group.size();
  const int me = group.rank();
  std::vector<double> values(input_count(step, me, size));
  for (std::int64_t at = 0; at < std::ssize(values); ++at) values[at] = input_value(step, rank.id(), at);
  const Buffer input = rank.buffer(values, step.dtype, {}, site);
  const Buffer piece = rank.zeros(step.count, step.dtype);
  const Buffer whole = rank.zeros(step.count * size, step.dtype);
  const bool root = rank.id() == step.root;

  if (step.op == Op::all_reduce)
    return done([&] { return calls.all_reduce(input, step.reduction, site); }, input);
  if (step.op == Op::broadcast) return done([&] { return calls.broadcast(input, step.root, site); }, input);
  if (step.op == Op::all_gather) return done([&] { return calls.all_gather(whole, input, site); }, whole);
  if (step.op == Op::scatter)
    return done([&] { return calls.scatter(piece, input, step.root, site); }, piece);
  if (step.op == Op::barrier) return done([&] { return calls.barrier(site); }, Buffer{});
  if (step.op == Op::reduce) {
    return done([&] { return calls.reduce(input, step.root, step.reduction, site); },
                root ? input : Buffer{});
  }
  if (step.op == Op::gather) {
    return done([&] { return calls.gather(whole, input, step.root, site); }, root ? whole : Buffer{});
  }
  if (step.op == Op::reduce_scatter) {
    return done([&] { return calls.reduce_scatter(piece, input, step.reduction, site); }, piece);
  }
  if (step.op == Op::all_to_all && !step.uneven)
    return done([&] { return calls.all_to_all(whole, input, site); }, whole);
  if (step.op == Op::all_to_all) {
    Splits splits;
    for (int other = 0; other < size; ++other) {
      splits.input.push_back(share(step, me, other));
      splits.output.push_back(share(step, other, me));
    }
    const Buffer output = rank.zeros(std::reduce(splits.output.begin(), splits.output.end()), step.dtype);
    return done([&] { return calls.all_to_all(output, input, splits, site); }, output);
  }
  if (step.batched) {
    const std::vector ring{P2POp::send(input, group.global_rank((me + 1) % size)),
                           P2POp::recv(piece, group.global_rank((me + size - 1) % size))};
    return done([&] { return calls.batch(ring, site); }, piece);
  }
  if (root) return done([&] { return calls.send(input, step.peer, 0, site); }, Buffer{});
  done([&] { return calls.recv(piece, step.root, 0, site); }, piece);
}

double reduced(const Step& step, const std::vector<int>& members, std::int64_t at) {
  double total = input_value(step, members.front(), at);
  for (std::size_t member = 1; member < members.size(); ++member) {
    const double value = input_value(step, members[member], at);
    if (step.reduction == Reduction::sum || step.reduction == Reduction::avg) total += value;
    if (step.reduction == Reduction::product) total *= value;
    if (step.reduction == Reduction::min) total = std::min(total, value);
    if (step.reduction == Reduction::max) total = std::max(total, value);
  }
  if (step.reduction == Reduction::avg) total /= static_cast<double>(members.size());
  return step.dtype == DType::boolean ? std::min(total, 1.0) : total;
}

}  // namespace

Program random_program(std::uint64_t seed, int world_size) {
  constexpr std::array ops{Op::all_reduce, Op::broadcast, Op::reduce,  Op::all_gather,
                           Op::gather,     Op::scatter,   Op::barrier, Op::reduce_scatter,
                           Op::all_to_all, Op::send,      Op::send};
  constexpr std::array dtypes{DType::f16, DType::bf16, DType::f32, DType::f64,    DType::i8,
                              DType::u8,  DType::i32,  DType::i64, DType::boolean};
  constexpr std::array reductions{Reduction::sum, Reduction::avg, Reduction::product, Reduction::min,
                                  Reduction::max};
  Dice dice{std::mt19937_64{seed}};
  Program program{
      .world_size = world_size, .groups = {std::vector<int>(world_size)}, .steps = {}, .breakage = {}};
  std::iota(program.groups[0].begin(), program.groups[0].end(), 0);
  for (int tries = dice.below(4); tries > 0; --tries) {
    std::vector<int> members = program.groups[0];
    std::erase_if(members, [&](int /*rank*/) { return dice.below(3) == 0; });
    if (members.size() > 1) program.groups.push_back(members);
  }

  for (int left = 1 + dice.below(14); left > 0; --left) {
    Step step{.op = dice.among(ops), .group = dice.below(program.groups.size())};
    const auto& members = program.groups[step.group];
    step.count = std::ssize(program.steps) + 1;
    step.dtype = dice.among(dtypes);
    step.reduction = dice.among(reductions);
    const bool exact_average = is_floating(step.dtype) && (members.size() & (members.size() - 1)) == 0;
    if (step.reduction == Reduction::avg && !exact_average) step.reduction = Reduction::sum;
    const int root = dice.below(members.size());
    step.root = members[root];
    step.peer = members[(root + 1 + dice.below(members.size() - 1)) % members.size()];
    step.async = dice.below(3) == 0;
    step.batched = step.op == Op::send && dice.below(2) == 0;
    step.uneven = step.op == Op::all_to_all && dice.below(2) == 0;
    program.steps.push_back(step);
  }
  return program;
}

Program broken(Program program, std::uint64_t seed) {
  Dice dice{std::mt19937_64{~seed}};
  for (;;) {
    const Breakage breakage{static_cast<How>(dice.below(7)), dice.below(program.steps.size()),
                            dice.below(program.world_size)};
    const Step& step = program.steps[breakage.step];
    if (!takes_part(program, step, breakage.rank) || !applies(breakage.how, step)) continue;
    program.breakage = breakage;
    return program;
  }
}

void run_program(const Program& program, Rank& rank, const OutputSink& sink) {
  std::vector<Group> groups{rank.world()};
  for (std::size_t group = 1; group < program.groups.size(); ++group)
    groups.push_back(rank.new_group(program.groups[group]));

  std::function<void()> finish_previous = [] {};
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    Step step = program.steps[index];
    if (!takes_part(program, step, rank.id())) continue;
    const Site site{"program", static_cast<std::uint32_t>(index + 1)};
    int times = 1;
    if (program.breakage && program.breakage->step == index && program.breakage->rank == rank.id()) {
      const How how = program.breakage->how;
      if (how == How::drop) times = 0;
      if (how == How::repeat) times = 2;
      step = altered(step, how, program.groups[step.group]);
    }
    const auto done = [&](const auto& call, const Buffer& output) {
      Work work;
      if constexpr (std::is_void_v<decltype(call())>) {
        call();
      } else {
        work = call();
      }
      std::exchange(finish_previous, [&sink, work, output, index, site] {
        work.wait(site);
        if (output.defined()) sink(index, output.read(site));
      })();
    };
    const Group& group = groups[step.group];
    for (; times > 0; --times) {
      if (step.async) {
        make_call(rank, group, group.async(), step, site, done);
      } else {
        make_call(rank, group, group, step, site, done);
      }
    }
  }
  finish_previous();
}

std::vector<double> expected_output(const Program& program, int step_index, int rank) {
  const Step& step = program.steps[step_index];
  const auto& members = program.groups[step.group];
  const int me = index_in(members, rank);
  const int size = static_cast<int>(members.size());
  std::vector<double> values;
  const auto take = [&](int from, std::int64_t first, std::int64_t count) {
    for (std::int64_t at = first; at < first + count; ++at) values.push_back(input_value(step, from, at));
  };

  if (reduces(step.op)) {
    const std::int64_t first = step.op == Op::reduce_scatter ? me * step.count : 0;
    for (std::int64_t at = 0; at < step.count; ++at) values.push_back(reduced(step, members, first + at));
  } else if (step.op == Op::all_gather || step.op == Op::gather) {
    for (const int member : members) take(member, 0, step.count);
  } else if (step.op == Op::all_to_all) {
    for (int from = 0; from < size; ++from) {
      std::int64_t first = 0;
      for (int before = 0; before < me; ++before) first += share(step, from, before);
      take(members[from], first, share(step, from, me));
    }
  } else {
    take(step.batched ? members[(me + size - 1) % size] : step.root,
         step.op == Op::scatter ? me * step.count : 0, step.count);
  }
  return values;
}

std::string describe(const Program& program) {
  std::ostringstream text;
  text << program.world_size << " ranks\n";
  for (const Step& step : program.steps) {
    text << step.count << ": " << name_of(step.op) << (step.async ? " async" : "")
         << (step.batched ? " batched" : "") << (step.uneven ? " uneven" : "") << " " << name_of(step.dtype)
         << " " << name_of(step.reduction) << " root " << step.root << " peer " << step.peer << " among";
    for (const int member : program.groups[step.group]) text << " " << member;
    text << "\n";
  }
  if (const auto& breakage = program.breakage) {
    constexpr std::array names{"drop", "repeat", "op", "count", "dtype", "root", "reduction"};
    text << "broken: " << names.at(static_cast<std::size_t>(breakage->how)) << " on rank " << breakage->rank
         << " at line " << breakage->step + 1 << "\n";
  }
  return text.str();
}

}  // namespace hangfuzz::testing

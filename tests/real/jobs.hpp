// Short verbs for tests that run real processes. NCCL means the double here.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <memory>
#include <string>

#include "hangfuzz/loop/torch/forwarding_driver.hpp"
#include "hangfuzz/real/real.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "real/prediction.hpp"
#include "real/scratch.hpp"
#include "support/simulate.hpp"

namespace hangfuzz::testing {

// For a job that must finish: only a frozen machine comes near it.
inline constexpr double generous_timeout = 120;

inline real::Options options_for(Backend backend, const Scratch& scratch, double timeout = generous_timeout) {
  return {.timeout = timeout,
          .records = scratch.path() / "records",
          .module = backend == Backend::nccl ? HANGFUZZ_DOUBLE_MODULE : ""};
}

inline Result run_real(const Loop& loop, const Job& job, const Plan& plan,
                       double timeout = generous_timeout) {
  const Scratch scratch;
  return real::run(loop, job, plan, options_for(job.backend, scratch, timeout));
}

inline Result run_real(Backend backend, int ranks, Body body, double timeout = generous_timeout) {
  return run_real({.name = "test", .body = std::move(body)}, {.backend = backend}, {ranks}, timeout);
}

inline Result observe_here(const Prediction& prediction, const Loop& loop) {
  const Scratch scratch;
  const Case& saved = prediction.saved;
  return observe(prediction, options_for(saved.job.backend, scratch), 0.5, [&](const real::Options& options) {
    return real::run(loop, saved.job, saved.plan, options);
  });
}

// "ok", or the kind and the summary.
inline std::string outcome_of(const Result& result) {
  if (result.verdict() == Verdict::ok) return "ok";
  const Finding& finding = result.findings.empty() ? result.inconclusive.front() : result.findings.front();
  return std::string{name_of(finding.kind)} + ": " + finding.summary;
}

// A hash, for each rank, of every value that its host reads. It is in memory that forked ranks share.
class ReadValues {
 public:
  using Hashes = std::array<std::uint64_t, 64>;

  [[nodiscard]] Loop watching(const Loop& loop) const {
    Loop watched = loop;
    watched.body = [loop, hashes = hashes_](Rank& rank) {
      Reader reader{rank.driver(), hashes->at(rank.id())};
      detail::run_rank(loop, reader, rank.parameters());
    };
    return watched;
  }
  Hashes take() { return std::exchange(*hashes_, {}); }

 private:
  class Reader final : public detail::ForwardingDriver {
   public:
    Reader(Driver& driver, std::uint64_t& hash) : ForwardingDriver(driver), hash_(&hash) {}
    void read(const Buffer& buffer, std::byte* values, const Site& site) override {
      ForwardingDriver::read(buffer, values, site);
      *hash_ = mix(*hash_, detail::digest(buffer.dtype(), values, static_cast<std::size_t>(buffer.count())));
    }

   private:
    std::uint64_t* hash_;
  };

  std::shared_ptr<Hashes> hashes_{static_cast<Hashes*>(mmap(nullptr, sizeof(Hashes), PROT_READ | PROT_WRITE,
                                                            MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
                                  [](Hashes* mapped) { munmap(mapped, sizeof(Hashes)); }};
};

// For suites that run on each back end that was built.
inline auto built_backends() { return ::testing::Values(HANGFUZZ_BUILT_BACKENDS); }
inline std::string backend_label(const ::testing::TestParamInfo<Backend>& info) {
  return info.param == Backend::nccl ? "NcclDouble" : "Gloo";
}

}  // namespace hangfuzz::testing

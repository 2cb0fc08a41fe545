#include <algorithm>

#include "hangfuzz/loop/torch/c10d.hpp"
#include "hangfuzz/loop/torch/user_lines.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::libtorch {
namespace {

class RankStore final : public c10d::Store {
 public:
  using Bytes = std::vector<std::uint8_t>;
  using Keys = std::vector<std::string>;

  explicit RankStore(const Rank& rank) : rank_(&rank) {}

  c10::intrusive_ptr<c10d::Store> clone() override { return store(*rank_); }

  void set(const std::string& key, const Bytes& value) override {
    rank_->store().set(key, std::string{value.begin(), value.end()}, detail::user_line());
  }
  Bytes get(const std::string& key) override {
    const std::string value = rank_->store().get(key, detail::user_line());
    return {value.begin(), value.end()};
  }
  std::int64_t add(const std::string& key, std::int64_t amount) override {
    return rank_->store().add(key, amount, detail::user_line());
  }
  bool check(const Keys& keys) override {
    const Site site = detail::user_line();
    return std::ranges::all_of(keys,
                               [&](const std::string& key) { return rank_->store().contains(key, site); });
  }
  void wait(const Keys& keys) override {
    for (const std::string& key : keys) get(key);
  }
  void wait(const Keys& keys, const std::chrono::milliseconds& timeout) override {
    if (timeout == kNoTimeout) return wait(keys);
    Seconds left = timeout;
    for (Seconds pause{1e-3}; !check(keys); pause = std::min(pause * 2, Seconds{1})) {
      if (left.count() <= 0) throw c10::DistStoreError{"wait timeout for the key " + keys.front()};
      rank_->sleep(std::min(pause, left), detail::user_line());
      left -= pause;
    }
  }

  Bytes compareSet(const std::string& /*key*/, const Bytes& /*expected*/, const Bytes& /*wanted*/) override {
    refuse("compareSet or append");
  }
  bool deleteKey(const std::string& /*key*/) override { refuse("deleteKey"); }
  std::int64_t getNumKeys() override { refuse("getNumKeys"); }

 private:
  [[noreturn]] static void refuse(const std::string& method) {
    throw Unsupported{"hangfuzz's c10d store has no " + method, detail::user_line()};
  }

  const Rank* rank_;
};

}  // namespace

c10::intrusive_ptr<c10d::Store> store(const Rank& rank) { return c10::make_intrusive<RankStore>(rank); }

}  // namespace hangfuzz::libtorch

#include "hangfuzz/loop/torch/data.hpp"

#include <algorithm>

#include "hangfuzz/loop/blocks/support.hpp"

namespace hangfuzz::libtorch::detail {
namespace {

constexpr Point stream_end{.name = "stream.end",
                           .kind = "stream",
                           .story = "rank {rank}'s stream '{name}' ends early, at batch {occurrence}",
                           .assumption = "this stream can end early"};

}  // namespace

StreamEnd::StreamEnd(Rank& rank, std::string_view name, const std::optional<Group>& shared_by,
                     const Site& site)
    : rank_(&rank), point_(hangfuzz::detail::point_for(stream_end, name)), site_(site) {
  if (shared_by)
    point_.owner = std::ranges::min(hangfuzz::detail::own_group(*shared_by, "stream", site).members());
}

StreamEnd::~StreamEnd() {
  // The loop stopped reading it before its end, so for all we know it has none.
  if (was_read_ && !has_ended_)
    rank_->driver().report(hangfuzz::detail::RetractedPoint{std::string{point_.name}});
}

bool StreamEnd::ends(bool has_batch, bool is_first) {
  was_read_ = true;
  // No pass is left empty.
  const bool ends =
      !has_batch || std::get<bool>(rank_->driver().vary(point_, {false, false, !is_first}, site_));
  has_ended_ |= ends;
  return ends;
}

}  // namespace hangfuzz::libtorch::detail

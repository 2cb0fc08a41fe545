#pragma once

namespace hangfuzz::fuzz {

// From now on the first SIGINT or SIGTERM only makes runs and campaigns end early, with what they have.
void stop_on_interrupt();
bool interrupted();

}  // namespace hangfuzz::fuzz

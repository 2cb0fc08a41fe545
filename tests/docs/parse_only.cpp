// Parses a command line and runs nothing. Exits 2 if it is refused, and 3 if only one of its values is.
#include <iostream>

#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/trace/errors.hpp"

int main(int argc, char** argv) {
  int status = 2;
  try {
    const auto options = hangfuzz::cli::parse_arguments(argc, argv);
    status = 3;
    if (options) hangfuzz::cli::check_options(*options);
    return 0;
  } catch (const hangfuzz::BadInput& error) {
    std::cerr << error.what() << '\n';
    return status;
  }
}

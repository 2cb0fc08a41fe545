#include "hangfuzz/cli/commands.hpp"

int main(int argc, char** argv) { return hangfuzz::cli::run_program(argc, argv); }

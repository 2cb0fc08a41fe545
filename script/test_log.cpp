#include "hangfuzz/script/test_log.hpp"

#include <cmath>

#include "hangfuzz/script/proxy.hpp"

namespace hangfuzz::script {

void read_test(TestLog& log, Proxy& proxy, Message& fields) {
  const std::string key{fields.text()};
  log.tests.try_emplace(key, LoggedTest{.site = proxy.read_site(fields),
                                        .file = std::string{fields.text()},
                                        .comparison = std::string{fields.text()},
                                        .names = {std::string{fields.text()}, std::string{fields.text()}},
                                        .ends_loop = fields.flag()});
}

void read_test_visit(TestLog& log, Proxy& proxy, Message& fields) {
  LoggedTest& test = log.tests.at(std::string{fields.text()});
  TestVisit visit{.number = fields.number<std::uint64_t>(),
                  .order = log.visits++,
                  .steps = proxy.rank().driver().simulation()->steps(),
                  .outcome = fields.flag(),
                  .passes = fields.number<std::uint64_t>(),
                  .calls = fields.number<std::uint64_t>(),
                  .period = fields.number<std::int64_t>(),
                  .origin = fields.number<std::uint64_t>()};
  const auto operand = [&] { return TestOperand{fields.number<double>(), fields.flag(), fields.flag()}; };
  if (!fields.at_end()) visit.operands = {operand(), operand()};
  test.visits[proxy.rank().id()].push_back(visit);
}

void read_sent_numbers(TestLog& log, Proxy& /*proxy*/, Message& fields) {
  const auto passes = fields.number<std::uint64_t>();
  while (!fields.at_end()) {
    if (const auto number = fields.number<double>(); !std::isnan(number)) log.sent.emplace(number, passes);
  }
}

void read_host_reading(TestLog& log, Proxy& /*proxy*/, Message& /*fields*/) { log.read_the_host = true; }

void read_library_file(TestLog& log, Proxy& /*proxy*/, Message& fields) {
  log.library_files.emplace(fields.text());
}

}  // namespace hangfuzz::script

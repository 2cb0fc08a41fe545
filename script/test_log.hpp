// Reads what hangfuzz/_variations/branches/log.py says of a rank's tests.
#pragma once

#include "hangfuzz/script/channel.hpp"
#include "hangfuzz/trace/test_log.hpp"

namespace hangfuzz::script {

class Proxy;

void read_test(TestLog& log, Proxy& proxy, Message& fields);
void read_test_visit(TestLog& log, Proxy& proxy, Message& fields);
void read_sent_numbers(TestLog& log, Proxy& proxy, Message& fields);
void read_host_reading(TestLog& log, Proxy& proxy, Message& fields);
void read_library_file(TestLog& log, Proxy& proxy, Message& fields);

}  // namespace hangfuzz::script

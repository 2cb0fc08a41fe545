#include "hangfuzz/trace/sockets.hpp"

#include <cstring>
#include <vector>

namespace hangfuzz {

AbstractAddress::AbstractAddress(const std::string& name)
    : size_{offsetof(sockaddr_un, sun_path) + 1 +
            name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1)} {
  address_.sun_family = AF_UNIX;
}

ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors,
                              int flags) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): sendmsg only reads it.
  iovec data{.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  std::vector<char> attachment(descriptors.empty() ? 0 : CMSG_SPACE(descriptors.size_bytes()));
  if (!descriptors.empty()) {
    header.msg_control = attachment.data();
    header.msg_controllen = attachment.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return ::sendmsg(socket, &header, flags);
}

}  // namespace hangfuzz

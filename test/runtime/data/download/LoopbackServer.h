#pragma once

#include "runtime/support/Error.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace voltaic::rt {

/// Answers each HTTP request on 127.0.0.1 with whatever bytes a function returns, and hangs up.
class LoopbackServer {
public:
  using Answer = std::function<std::string(const std::string &path, const std::string &request)>;

  explicit LoopbackServer(Answer answer) : listener(socket(AF_INET, SOCK_STREAM, 0)) {
    place.sin_family = AF_INET;
    place.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto *generic = reinterpret_cast<sockaddr *>(&place);
    socklen_t size = sizeof place;
    if (bind(listener, generic, size) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, generic, &size) != 0)
      fail("cannot listen on 127.0.0.1");
    thread = std::thread([this, answer = std::move(answer)] {
      for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0; close(client))
        serve(client, answer);
    });
  }

  ~LoopbackServer() {
    shutdown(listener, SHUT_RDWR);
    thread.join();
    close(listener);
  }

  std::string address() const { return fmt::format("http://127.0.0.1:{}", ntohs(place.sin_port)); }

  /// Those that were asked for, in order.
  std::vector<std::string> paths() const {
    const std::lock_guard lock(mutex);
    return asked;
  }

private:
  void serve(int client, const Answer &answer) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n"); request += byte)
      if (recv(client, &byte, 1, 0) != 1)
        return;
    const size_t start = request.find(' ') + 1;
    const std::string path = request.substr(start, request.find(' ', start) - start);
    {
      const std::lock_guard lock(mutex);
      asked.push_back(path);
    }
    const std::string reply = answer(path, request);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  int listener;
  sockaddr_in place{};
  mutable std::mutex mutex;
  std::vector<std::string> asked;
  std::thread thread;
};

} // namespace voltaic::rt

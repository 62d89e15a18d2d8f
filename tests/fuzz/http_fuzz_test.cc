// Fuzzes the HTTP parser, the routes and every codec with mutated requests over a socket pair.

#include <gmock/gmock.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "server/http/http_session.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/server/in_memory_call.h"
#include "tests/server/test_util.h"

namespace som::server {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct SeedRequest {
  std::string_view request_line;
  std::string json;
  std::string binary;
};

std::vector<SeedRequest> MakeSeedRequests() {
  const std::string input = R"("inputs": [{"name": "rows", "shape": [2, 3], "datatype": )";
  return {
      {"GET /v1/models"},
      {"GET /v1/models/m/versions/1"},
      {"GET /v2/models/m/versions/1/ready"},
      {"GET /v2/models/m"},
      {"GET /metrics"},
      {"POST /v1/models/m/score", R"({"rows": [[1, 2.5, null], [NaN, true, -1e3]], "explain": 2})"},
      {"POST /v1/models/m/score",
       R"({"rows": [{"a": 1, "B": 2, "c": 3, "id": [{}]}, {"c": 0, "a": 9, "b": null}], )"
       R"("method": "rarity", "false_alarm_rate": 0.5, "uncounted": true})"},
      {"POST /v1/models/m/versions/1/bmu",
       R"({"features": ["c", "\u0061", "b"], "rows": [[1, 2, 3]], "k": 2, "classify": true})"},
      {"POST /v2/models/m/infer",
       R"({"id": "7", )" + input + R"("FP32", "data": [[1, 2, 3], [4, null, 6]]}]})"},
      {"POST /v2/models/m/infer",
       "{" + input +
           R"("FP64", "data": [1, 2, 3, 4, 5, 6]}], "parameters": {"false_alarm_rate": 0.1}, )"
           R"("outputs": [{"name": "error"}, {"name": "cell", "parameters": {"binary_data": true}}]})"},
      {"POST /v2/models/m/infer",
       "{" + input + R"("FP32", "parameters": {"binary_data_size": 24}}]})", std::string(24, '?')},
      {"POST /v2/models/m/infer", "", std::string(48, '?')},
      {"GET /v1/models/mixed"},
      {"GET /v2/models/mixed"},
      {"POST /v1/models/mixed/score",
       R"({"rows": [{"a": 1, "b": "2.5", "c": "GET"}, {"a": "-", "b": 9999, "c": 7}, {"a": 1}, )"
       R"({"a": 0, "b": 0, "c": "\u00e9\""}], "explain": 3, "method": "local"})"},
      {"POST /v1/models/mixed/bmu", R"({"rows": [[1, 2, null], [1, "", "GET"], [1, 2, true]]})"},
      {"POST /v2/models/mixed/infer",
       "{" + input + R"("BYTES", "data": [["1", 2, "GET"], [null, "-", 7]]}]})"},
      {"POST /v2/models/mixed/infer",
       R"({"inputs": [{"name": "a", "datatype": "INT64", "shape": [1], "data": [2]}, )"
       R"({"name": "b", "datatype": "UINT8", "shape": [1], "parameters": {"binary_data_size": 1}}, )"
       R"({"name": "c", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 7}}]})",
       std::string("?\3\0\0\0GET", 8)},
      {"POST /v1/rpc/GetCells", R"({"model": "mixed", "count": 2})"},
      {"POST /v1/rpc/GetCells", R"({"model": "m", "version": "1", "firstCell": 2, "count": 3})"},
      {"POST /v1/rpc/Plot", R"({"view": {"model": "m", "view": "VIEW_PLANE", "feature": "b"}})"},
  };
}

std::string SerializeRequest(const SeedRequest& seed, bool chunked) {
  std::string headers = std::format("{} HTTP/1.1\r\nHost: localhost:80\r\n", seed.request_line);
  if (!seed.binary.empty()) {
    headers += std::format("Inference-Header-Content-Length: {}\r\n", seed.json.size());
  }
  const std::string body = seed.json + seed.binary;
  return chunked && !body.empty()
             ? std::format("{}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n", headers,
                           body.size(), body)
             : std::format("{}Content-Length: {}\r\n\r\n{}", headers, body.size(), body);
}

// Validates the body of the first HTTP response if its Content-Type is JSON.
void ExpectValidJson(const std::string& response) {
  const std::size_t body_offset = response.find("\r\n\r\n{");
  if (body_offset == std::string::npos ||
      !response.substr(0, body_offset).contains("application/json")) {
    return;
  }
  google::protobuf::Struct parsed;
  const std::string json =
      response.substr(body_offset, response.find('\n', body_offset + 4) - body_offset);
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &parsed).ok()) << json;
}

class HttpFuzzTest : public RegistryTestBase {
 protected:
  HttpFuzzTest() {
    PublishModel("m");
    InMemoryCall call(server.resources, "Train", {"model: 'mixed' " + MakeMixedRowsText(100)});
    EXPECT_EQ(call.Run(), kOkStatus);
  }

  // Sends `request`, half-closes the socket, and returns all bytes that the server writes.
  std::string SendRequest(std::string_view request) {
    std::array<int, 2> fds{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds.data()), 0);
    const auto [client_fd, server_fd] = fds;
    EXPECT_EQ(write(client_fd, request.data(), request.size()), std::ssize(request));
    shutdown(client_fd, SHUT_WR);
    const std::jthread server_thread([&] {
      ServeConnection(server_fd, server_context);
      close(server_fd);
    });

    std::string response;
    std::array<char, 4096> buffer{};
    for (pollfd poll_fd{.fd = client_fd, .events = POLLIN}; poll(&poll_fd, 1, -1) > 0;) {
      const ssize_t size = read(client_fd, buffer.data(), buffer.size());
      if (size <= 0) break;
      response.append(buffer.data(), size);
    }
    close(client_fd);
    return response;
  }

  // Usually mutates only the body, so that the request passes the HTTP parser.
  std::string MutateAndSerialize(SeedRequest seed) {
    const SeedRequest& splice_source = fuzzer.PickElement(seeds);
    const bool chunked = fuzzer.OneIn(4);
    if (seed.json.empty() || fuzzer.OneIn(5)) {
      return fuzzer.MutateText(SerializeRequest(seed, chunked),
                               SerializeRequest(splice_source, chunked));
    }
    std::string& part = !seed.binary.empty() && fuzzer.OneIn(2) ? seed.binary : seed.json;
    part = fuzzer.MutateText(part, splice_source.json);
    return SerializeRequest(seed, chunked);
  }

  Fuzzer fuzzer;
  std::vector<SeedRequest> seeds = MakeSeedRequests();
  InMemoryServer server{*registry, *scheduler, memory_budget};
  HttpServerContext server_context{.resources = server.resources};
};

TEST_F(HttpFuzzTest, SeedRequestsSucceed) {
  for (const SeedRequest& seed : seeds) {
    for (const bool chunked : {false, true}) {
      const std::string request = SerializeRequest(seed, chunked);
      // The server treats the half-close as a disconnect, which can cancel the call.
      std::string response = SendRequest(request);
      while (response.contains("CANCELLED")) response = SendRequest(request);
      EXPECT_THAT(response, StartsWith("HTTP/1.1 200")) << request;
    }
  }
}

TEST_F(HttpFuzzTest, MutatedRequestSucceedsOrIsRejected) {
  const std::size_t initial_bytes = memory_budget.used_bytes();
  fuzzer.Run("HTTP requests", 3000, [&] {
    const std::string request = MutateAndSerialize(fuzzer.PickElement(seeds));
    SCOPED_TRACE(testing::PrintToString(request));
    const std::string response = SendRequest(request);
    EXPECT_THAT(response, Not(HasSubstr("HTTP/1.1 500")));
    ExpectValidJson(response);
    EXPECT_TRUE(server.admission_controller.is_idle());
    EXPECT_EQ(memory_budget.used_bytes(), initial_bytes);
    return response.starts_with("HTTP/1.1 200");
  });
}

}  // namespace
}  // namespace som::server

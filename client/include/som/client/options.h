#pragma once

#include <chrono>
#include <string>

namespace som::client {

// Connection options for Client.
struct Options {
  // HOST:PORT. For load balancing across replicas: dns:///NAME:PORT or IP:PORT,IP:PORT,...
  std::string server = "127.0.0.1:50051";

  // Timeout per call, including retries. For a stream, it applies to each message.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  // Maximum retry count while the server is UNAVAILABLE. The delay doubles from 0.1 s up to 2 s.
  int retries = 4;

  // Setting any `tls_*` field also enables TLS.
  bool tls = false;
  std::string tls_ca_file;      // PEM certificates to trust. Default: the system's.
  std::string tls_cert_file;    // This client's PEM certificate, for mutual TLS.
  std::string tls_key_file;     // Private key for `tls_cert_file`.
  std::string tls_server_name;  // Expected name in the certificate. Default: host of `server`.

  // A bearer token, or a file containing one. `token_file` takes precedence and may be replaced at
  // any time.
  std::string token;
  std::string token_file;
  // Allows sending the token to a non-loopback address without TLS.
  bool allow_plaintext_token = false;

  // Returns the defaults, overridden by SOM_SERVER, SOM_TOKEN, SOM_TOKEN_FILE, SOM_TLS_CA,
  // SOM_TLS_CERT, SOM_TLS_KEY and SOM_TLS_SERVER_NAME.
  static Options FromEnvironment();
};

}  // namespace som::client

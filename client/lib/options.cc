#include "som/client/options.h"

#include <cstdlib>
#include <string>

namespace som::client {

Options Options::FromEnvironment() {
  const auto read_variable = [](const char* name, std::string& field) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') field = value;
  };
  Options options;
  read_variable("SOM_SERVER", options.server);
  read_variable("SOM_TOKEN", options.token);
  read_variable("SOM_TOKEN_FILE", options.token_file);
  read_variable("SOM_TLS_CA", options.tls_ca_file);
  read_variable("SOM_TLS_CERT", options.tls_cert_file);
  read_variable("SOM_TLS_KEY", options.tls_key_file);
  read_variable("SOM_TLS_SERVER_NAME", options.tls_server_name);
  return options;
}

}  // namespace som::client

#include "server/net/tls_context.h"

#include <openssl/ssl.h>

#include "core/util/status.h"

namespace som::server {

absl::StatusOr<TlsContext> LoadTlsContext(const Endpoint& endpoint) {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const ssl_context = context.get();
  SSL_CTX_set_min_proto_version(ssl_context, TLS1_2_VERSION);
  // Disable resumption: a resumed session would stay valid after its client's CA is removed.
  SSL_CTX_set_session_cache_mode(ssl_context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(ssl_context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(ssl_context, 0);
  SSL_CTX_set_default_passwd_cb(ssl_context, [](char*, int, int, void*) { return -1; });

  if (SSL_CTX_use_certificate_chain_file(ssl_context, endpoint.certificate_file.c_str()) != 1) {
    return InvalidArgumentErrorf("--tls-cert: cannot read a PEM certificate from {}",
                                 endpoint.certificate_file);
  }
  if (SSL_CTX_use_PrivateKey_file(ssl_context, endpoint.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(ssl_context) != 1) {
    return InvalidArgumentErrorf(
        "--tls-key: cannot read an unencrypted PEM key matching --tls-cert from {}",
        endpoint.key_file);
  }
  if (endpoint.client_ca_file.empty()) return context;

  if (SSL_CTX_load_verify_file(ssl_context, endpoint.client_ca_file.c_str()) != 1) {
    return InvalidArgumentErrorf("--tls-client-ca: cannot read a PEM certificate from {}",
                                 endpoint.client_ca_file);
  }
  SSL_CTX_set_verify(ssl_context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return context;
}

TlsContext TlsContextCache::GetContext() {
  const std::scoped_lock lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now >= expiry_) {
    context_ = LoadTlsContext(endpoint_).value_or(context_);
    expiry_ = now + std::chrono::seconds(1);
  }
  return context_;
}

}  // namespace som::server

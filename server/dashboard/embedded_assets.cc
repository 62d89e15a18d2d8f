#include "server/dashboard/embedded_assets.h"

#include <map>
#include <span>

namespace som::server {
namespace {

constexpr unsigned char kIndexHtml[] = {
#embed "index.html"
};
constexpr unsigned char kIconSvg[] = {
#embed "icon.svg"
};
constexpr unsigned char kStyleCss[] = {
#embed "style.css"
};
constexpr unsigned char kApiJs[] = {
#embed "api.js"
};
constexpr unsigned char kDomJs[] = {
#embed "dom.js"
};
constexpr unsigned char kFormatJs[] = {
#embed "format.js"
};
constexpr unsigned char kMainJs[] = {
#embed "main.js"
};
constexpr unsigned char kModelJs[] = {
#embed "model.js"
};
constexpr unsigned char kPictureJs[] = {
#embed "picture.js"
};
constexpr unsigned char kTrainingJs[] = {
#embed "training.js"
};

EmbeddedAsset MakeAsset(std::string_view content_type, std::span<const unsigned char> bytes) {
  return {content_type, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

}  // namespace

std::optional<EmbeddedAsset> FindEmbeddedAsset(std::string_view path) {
  constexpr std::string_view kScriptType = "text/javascript; charset=utf-8";
  static const std::map<std::string_view, EmbeddedAsset> assets = {
      {"/", MakeAsset("text/html; charset=utf-8", kIndexHtml)},
      {"/dashboard/icon.svg", MakeAsset("image/svg+xml", kIconSvg)},
      {"/dashboard/style.css", MakeAsset("text/css; charset=utf-8", kStyleCss)},
      {"/dashboard/api.js", MakeAsset(kScriptType, kApiJs)},
      {"/dashboard/dom.js", MakeAsset(kScriptType, kDomJs)},
      {"/dashboard/format.js", MakeAsset(kScriptType, kFormatJs)},
      {"/dashboard/main.js", MakeAsset(kScriptType, kMainJs)},
      {"/dashboard/model.js", MakeAsset(kScriptType, kModelJs)},
      {"/dashboard/picture.js", MakeAsset(kScriptType, kPictureJs)},
      {"/dashboard/training.js", MakeAsset(kScriptType, kTrainingJs)},
  };
  const auto entry = assets.find(path);
  if (entry == assets.end()) return std::nullopt;
  return entry->second;
}

}  // namespace som::server

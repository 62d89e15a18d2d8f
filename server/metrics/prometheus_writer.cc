#include "server/metrics/prometheus_writer.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <utility>

namespace som::server {

void PrometheusWriter::AddCounter(Family family, Labels labels, double value) {
  AddSample(family, prometheus::MetricType::Counter, std::move(labels)).counter.value = value;
}

void PrometheusWriter::AddGauge(Family family, Labels labels, double value) {
  AddSample(family, prometheus::MetricType::Gauge, std::move(labels)).gauge.value = value;
}

void PrometheusWriter::AddHistogram(Family family, Labels labels,
                                    prometheus::ClientMetric::Histogram value) {
  AddSample(family, prometheus::MetricType::Histogram, std::move(labels)).histogram =
      std::move(value);
}

std::string PrometheusWriter::Serialize() const {
  return prometheus::TextSerializer().Serialize(families_);
}

prometheus::ClientMetric& PrometheusWriter::AddSample(Family family, prometheus::MetricType type,
                                                      Labels labels) {
  auto it = std::ranges::find(families_, family.name, &prometheus::MetricFamily::name);
  if (it == families_.end()) {
    it = families_.insert(
        it, {.name = std::string(family.name), .help = std::string(family.help), .type = type});
  }
  return it->metric.emplace_back(prometheus::ClientMetric{.label = std::move(labels)});
}

}  // namespace som::server

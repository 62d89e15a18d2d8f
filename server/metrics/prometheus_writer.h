#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <string_view>
#include <vector>

namespace som::server {

// Collects the samples of one scrape in any order, and serializes them grouped by metric family.
class PrometheusWriter {
 public:
  using Label = prometheus::ClientMetric::Label;
  using Labels = std::vector<Label>;

  struct Family {
    std::string_view name;
    std::string_view help;
  };

  void AddCounter(Family family, Labels labels, double value);
  void AddGauge(Family family, Labels labels, double value);
  void AddHistogram(Family family, Labels labels, prometheus::ClientMetric::Histogram value);

  // Returns the Prometheus text exposition format.
  std::string Serialize() const;

 private:
  prometheus::ClientMetric& AddSample(Family family, prometheus::MetricType type, Labels labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace som::server

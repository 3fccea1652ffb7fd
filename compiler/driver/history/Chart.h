// Draws curves over steps as SVG.
#pragma once

#include <string>
#include <vector>

namespace voltaic::driver {

struct Curve {
  struct Point {
    double step;
    /// A value that is not finite leaves a gap.
    double value;
  };

  std::string name;
  /// The CSS classes that style the curve.
  std::string classes;
  std::vector<Point> points;
};

enum class Scale { Linear, Logarithmic };

/// Whether the values are positive and span enough for a logarithmic scale to tell more.
bool suitsLogarithm(const std::vector<Curve> &curves);

/// A long curve is downsampled to what the picture can show, and keeps its spikes.
std::string drawChart(const std::string &title, const std::vector<Curve> &curves, Scale scale);

} // namespace voltaic::driver

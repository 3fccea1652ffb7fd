#include "compiler/driver/history/Chart.h"

#include "compiler/driver/support/Text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace voltaic::driver {
namespace {

using Point = Curve::Point;

constexpr double kWidth = 480, kHeight = 280;
constexpr double kLeft = 58, kRight = kWidth - 22, kTop = 10, kBottom = kHeight - 38;

struct Range {
  double low = INFINITY, high = -INFINITY;
};

Range rangeOf(const std::vector<Curve> &curves, double Point::*coordinate) {
  Range range;
  for (const Curve &curve : curves)
    for (const Point &point : curve.points)
      if (std::isfinite(point.value))
        range = {std::min(range.low, point.*coordinate), std::max(range.high, point.*coordinate)};
  return range.low <= range.high ? range : Range{0, 1};
}

/// Maps values to coordinates between `from` and `to`, and picks round values for the ticks.
class Axis {
public:
  /// Ticks are at least `finest` apart.
  Axis(Range range, Scale scale, double from, double to, double finest)
      : scale(scale), from(from), to(to), low(transformed(range.low)),
        high(transformed(range.high)) {
    // A range that is nearly one value is widened, since the labels have only six digits.
    if (high - low <= std::abs(high) * 1e-4) {
      const double room = high == 0 ? 1 : std::abs(high) / 10;
      low -= room;
      high += room;
    }
    spacing = roundSpacing(std::max((high - low) / kMaxIntervals, finest));
  }

  double place(double value) const {
    return from + (transformed(value) - low) / (high - low) * (to - from);
  }

  std::vector<double> ticks() const {
    constexpr double kDecadesWithSubticks = 2.5;
    std::vector<double> values;
    const double first = std::floor(low / spacing);
    for (int index = 0; index <= kMaxIntervals + 1; ++index) {
      const double tick = (first + index) * spacing;
      if (scale == Scale::Linear)
        values.push_back(tick);
      else
        for (const double factor : {1, 2, 3, 5})
          if (factor == 1 || high - low < kDecadesWithSubticks)
            values.push_back(factor * std::pow(10, tick));
    }
    const double slack = (high - low) * 1e-6;
    std::erase_if(values, [&](double value) {
      return !(transformed(value) >= low - slack && transformed(value) <= high + slack);
    });
    return values;
  }

private:
  static constexpr int kMaxIntervals = 6;

  /// Rounds up to 1, 2 or 5 times a power of ten.
  static double roundSpacing(double least) {
    const double decade = std::pow(10, std::floor(std::log10(least)));
    for (const double factor : {1, 2, 5})
      if (factor * decade >= least)
        return factor * decade;
    return 10 * decade;
  }

  double transformed(double value) const {
    return scale == Scale::Linear ? value : std::log10(value);
  }

  Scale scale;
  double from, to, low, high, spacing;
};

/// Downsamples a long curve. Each stretch keeps its ends, its extremes, and a gap if it has one.
std::vector<Point> downsampled(std::span<const Point> points) {
  constexpr size_t kStretches = 200;
  const size_t length = points.size() / kStretches + 1;
  std::vector<Point> kept;
  for (size_t begin = 0; begin < points.size(); begin += length) {
    const auto stretch = points.subspan(begin, std::min(length, points.size() - begin));
    const Point *lowest = nullptr, *highest = nullptr, *gap = nullptr;
    for (const Point &point : stretch) {
      if (!std::isfinite(point.value)) {
        gap = &point;
        continue;
      }
      lowest = lowest && lowest->value <= point.value ? lowest : &point;
      highest = highest && highest->value >= point.value ? highest : &point;
    }
    for (const Point &point : stretch)
      if (&point == lowest || &point == highest || &point == gap || &point == &stretch.front() ||
          &point == &stretch.back())
        kept.push_back(point);
  }
  return kept;
}

std::string drawCurve(const Curve &curve, const Axis &steps, const Axis &values) {
  std::string path, end;
  bool joined = false;
  for (const Point &point : downsampled(curve.points)) {
    if (!std::isfinite(point.value)) {
      joined = false;
      continue;
    }
    const double x = steps.place(point.step), y = values.place(point.value);
    // A line of no length shows a lone point as a dot.
    path += fmt::format("{}{:.1f} {:.1f}{}", joined ? "L" : "M", x, y, joined ? "" : "h0");
    end = fmt::format(R"(<title>{}: {:.6g} at step {:.0f}</title><circle cx="{:.1f}" cy="{:.1f}" )"
                      R"(r="2.5"/>)",
                      escapeHtml(curve.name), point.value, point.step, x, y);
    joined = true;
  }
  return fmt::format("<g class=\"curve {}\">{}<path d=\"{}\"/></g>\n", curve.classes, end, path);
}

std::string showStep(double step) {
  return step >= 1e6 ? fmt::format("{:g}M", step / 1e6) : fmt::format("{:.0f}", step);
}

std::string drawAxes(const Axis &steps, const Axis &values) {
  std::string svg = fmt::format(R"(<text class="x" x="{}" y="{}">step</text>)",
                                (kLeft + kRight) / 2, kHeight - 4);
  for (const double step : steps.ticks())
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/>)"
                       R"(<text class="x" x="{0:.1f}" y="{3}">{4}</text>)",
                       steps.place(step), kTop, kBottom, kBottom + 17, showStep(step));
  for (const double value : values.ticks())
    svg += fmt::format(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                       R"(<text class="y" x="{3}" y="{0:.1f}">{4:.6g}</text>)",
                       values.place(value), kLeft, kRight, kLeft - 6, value);
  return svg + "\n";
}

} // namespace

bool suitsLogarithm(const std::vector<Curve> &curves) {
  // A range of this ratio holds at least two logarithmic ticks.
  constexpr double kMinRatio = 5;
  const Range range = rangeOf(curves, &Point::value);
  return range.low > 0 && range.high >= kMinRatio * range.low;
}

std::string drawChart(const std::string &title, const std::vector<Curve> &curves, Scale scale) {
  const bool linear = scale == Scale::Linear;
  const Axis steps({0, std::max(rangeOf(curves, &Point::step).high, 1.0)}, Scale::Linear, kLeft,
                   kRight, 1);
  const Axis values(rangeOf(curves, &Point::value), scale, kBottom, kTop, linear ? 0 : 1);
  std::string svg =
      fmt::format("<svg class=\"{}\" viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">\n",
                  linear ? "linear" : "logarithmic", kWidth, kHeight, escapeHtml(title));
  svg += drawAxes(steps, values);
  for (const Curve &curve : curves)
    svg += drawCurve(curve, steps, values);
  return svg + "</svg>\n";
}

} // namespace voltaic::driver

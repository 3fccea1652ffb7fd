// Interval arithmetic on the elementwise kinds, exact about signed zeros, infinities and NaN.
#pragma once

#include "compiler/math/Scalar.h"

namespace voltaic::reference {

/// A set of values: a closed interval, in which -0 comes before +0, and perhaps NaN.
class Enclosure {
public:
  /// The empty set.
  explicit Enclosure(DType element) : element(element) {}
  Enclosure(Scalar lowest, Scalar highest);
  explicit Enclosure(Scalar only) : Enclosure(only, only) {}
  static Enclosure everything(DType element);

  void add(Scalar value);
  void add(const Enclosure &other);
  bool contains(const Enclosure &other) const;
  bool contains(Scalar value) const { return contains(Enclosure(value)); }
  /// The value, if there is just one.
  std::optional<Scalar> only() const;
  /// The set without infinities and NaN.
  Enclosure finitePart() const;
  /// The values at which the stretches end on which arithmetic is monotonic, and NaN.
  llvm::SmallVector<Scalar> corners() const;

  bool operator==(const Enclosure &) const = default;

  DType element;
  bool mayBeNan = false;

private:
  // These are ranks in the order of the values.
  int32_t lowest = INT32_MAX;
  int32_t highest = INT32_MIN;
};

/// Encloses all that a kind can give. `isSquare` says that the first two operands are equal.
Enclosure enclose(vt::Elementwise kind, llvm::ArrayRef<Enclosure> operands, DType result,
                  bool isSquare = false);

} // namespace voltaic::reference

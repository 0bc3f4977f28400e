#pragma once

#include <Eigen/Core>
#include <limits>
#include <memory>
#include <utility>

namespace anchorpca {

using Index = Eigen::Index;
using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using MatrixRef = Eigen::Ref<Matrix>;
using ConstMatrixRef = Eigen::Ref<const Matrix>;
using ConstVectorRef = Eigen::Ref<const Vector>;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index divisor) { return ceil_div(value, divisor) * divisor; }

template <class Integer>
constexpr double to_double(Integer value) {
  return static_cast<double>(value);
}

// Returns a product of sizes in floating point, where it cannot overflow.
template <class... Sizes>
constexpr double multiply_as_double(Sizes... sizes) {
  return (to_double(sizes) * ...);
}

// A column-major matrix whose copies and blocks share one buffer, which may belong to the caller.
class SharedMatrix {
 public:
  using Map = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;
  using ConstMap = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;

  SharedMatrix() = default;
  // Uninitialised, and aligned for any vector load.
  SharedMatrix(Index rows, Index cols);
  explicit SharedMatrix(Matrix matrix);
  // The caller keeps `data` alive. It is never written to.
  static SharedMatrix borrow(const double* data, Index rows, Index cols, Index stride);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  ConstMap view() const { return {data_.get(), rows_, cols_, Eigen::OuterStride<>(stride_)}; }
  Map mutable_view() { return {data_.get(), rows_, cols_, Eigen::OuterStride<>(stride_)}; }
  bool has_unique_owner() const { return data_.use_count() == 1; }
  SharedMatrix block(Index row, Index col, Index rows, Index cols) const;

 private:
  std::shared_ptr<double> data_;
  Index rows_ = 0;
  Index cols_ = 0;
  Index stride_ = 0;
};

}  // namespace anchorpca

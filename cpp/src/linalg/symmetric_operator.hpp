#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "anchorpca/detail/types.hpp"
#include "anchorpca/parallel.hpp"

namespace anchorpca {

// Replaces a sum of squares that is positive but underflows, so that it differs from a true zero.
inline constexpr double kUnderflowFloor = 1e-305;

// A matrix F that is known by the products of F and of F' * F with blocks of vectors.
struct ImplicitFactor {
  Index cols;
  std::function<Matrix(ConstMatrixRef)> multiply;
  std::function<Matrix(ConstMatrixRef)> multiply_gram;
};

// A symmetric matrix that is known by its products with blocks of vectors.
struct ImplicitMatrix {
  std::function<Matrix(ConstMatrixRef)> multiply;
  Vector diagonal;  // For a deflated matrix, an upper bound.
  // Set if the matrix is F * F' for an F with fewer columns than rows. Returns diag(weights) * F.
  std::function<ImplicitFactor(const Vector& weights)> make_factor{};
  bool is_sparse = false;  // Whether the products read only sparse input.
};

// A symmetric matrix as a weighted sum of dense matrices, low-rank products F * F' and implicit
// matrices. Weights may be negative. Terms are shared, not copied.
class SymmetricOperator {
 public:
  enum class TermKind : std::uint8_t { kDense, kFactor, kImplicit };

  struct Term {
    double weight;
    TermKind kind;
    SharedMatrix matrix;
    std::shared_ptr<const ImplicitMatrix> implicit{};
  };

  explicit SymmetricOperator(Index dim = 0) : dim_(dim) {}

  void add_dense(double weight, SharedMatrix matrix);
  void add_factor(double weight, SharedMatrix factor);
  void add_implicit(double weight, std::shared_ptr<const ImplicitMatrix> matrix);
  void add(double weight, const SymmetricOperator& other);

  Index dim() const { return dim_; }
  std::span<const Term> terms() const { return terms_; }
  bool has_implicit_term() const;
  // Whether every implicit term is sparse.
  bool is_sparse() const;
  // An upper bound on the rank, which is dim() unless all terms are factors.
  Index rank_bound() const;
  // Entries that underflow are kUnderflowFloor.
  Vector diagonal() const;
  double trace() const;

  SharedMatrix to_dense() const;
  // Adds the first columns of this matrix to `sum`, which holds those of a symmetric matrix.
  void add_to(MatrixRef sum) const;
  // Returns the same matrix as one dense term, unless it has low rank or an implicit term.
  SymmetricOperator densify_if_full_rank() const;
  // Returns P * this * P, where P projects out the span of the orthonormal `basis`.
  SymmetricOperator deflate(ConstMatrixRef basis) const;

  Matrix multiply(ConstMatrixRef vectors) const;
  // Return basis' * this * basis, and its diagonal clamped to be nonnegative.
  Matrix compute_rayleigh_quotient(ConstMatrixRef basis) const;
  Vector compute_quadratic_forms(ConstMatrixRef basis) const;

  // Returns the rows x cols sum that `add_term(term index, sum)` accumulates over all terms.
  Matrix sum_over_terms(Index rows, Index cols, FunctionRef<void(Index, Matrix&)> add_term) const;

 private:
  void add_factors_to(MatrixRef sum, double sign) const;

  Index dim_;
  std::vector<Term> terms_;
};

}  // namespace anchorpca

#pragma once

// Estimates how far the rounding errors of single-precision moments move the result of a fit.

#include <span>
#include <vector>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "anchorpca/moments.hpp"
#include "linalg/eigenpairs.hpp"
#include "runtime/random.hpp"

namespace anchorpca {

// The largest sine between subspaces, and relative difference of variances, under Precision::kAuto.
inline constexpr double kAutoPrecisionTolerance = 1e-4;
// Under Precision::kSingle, a variance must still exceed its rounding error by 1 / this.
inline constexpr double kSinglePrecisionTolerance = 1e-2;
// Moments::relative_error estimates the largest error among the entries. This fraction of it is
// still several standard deviations of the error of one entry.
inline constexpr double kTypicalErrorRatio = 0.2;
// The error estimate treats this many eigenpairs after the requested ones individually.
inline constexpr Index kExtraEigenpairCount = 4;
// A probe repeats a fit with simulated rounding errors. In one probe they could cancel by chance.
inline constexpr int kRoundingProbeCount = 2;

// Returns kDouble for kAuto if single precision would save less time than `check_solve_count`
// eigenproblems on the scatter take, and otherwise `precision`.
Precision select_precision(const GroupedRows& rows, Precision precision, Index n_components,
                           double check_solve_count);

// Returns fit(precision), or fit(Precision::kDouble) if that throws InsufficientPrecision.
template <class Fit>
auto fit_with_double_fallback(Precision precision, const Fit& fit) {
  try {
    return fit(precision);
  } catch (const InsufficientPrecision&) {
    return fit(Precision::kDouble);
  }
}

inline void require_precision(bool is_sufficient) {
  if (!is_sufficient) throw InsufficientPrecision();
}

inline Precision get_used_precision(const Moments& moments) {
  return moments.relative_error > 0 ? Precision::kSingle : Precision::kDouble;
}

double get_max_relative_error(std::span<const Moments> moments);

// The first-order errors of the top `count` of `pairs`, which belong to a matrix with `diagonal`
// and Moments::relative_error. Construction throws InsufficientPrecision unless these eigenvalues
// are accurate to the relative `tolerance`.
class EigenpairErrors {
 public:
  EigenpairErrors(const Eigenpairs& pairs, Index count, ConstVectorRef diagonal,
                  double relative_error, double tolerance);

  // Returns the Frobenius norm of the eigenvectors' errors outside their span.
  double estimate_sine() const;
  // Returns the eigenvectors with random errors of that size.
  Matrix draw_perturbed_vectors(Random& random) const;

 private:
  Matrix vectors_;
  Matrix extra_rotations_;  // The error of each eigenvector (a column) along each extra one.
  // Entry (i, j) of the remaining error has the magnitude feature_errors_[i] * far_factors_[j].
  Vector feature_errors_;
  Vector far_factors_;
};

// Adds symmetric random errors to the square `matrix`, as Moments::relative_error describes them.
void add_rounding_errors(MatrixRef matrix, double relative_error, Random& random);
// Returns copies of `moments`, which have no responses, with such errors in their scatters.
std::vector<Moments> perturb_moments(std::span<const Moments> moments, Random& random);

// Whether the results agree to kAutoPrecisionTolerance. The bases are orthonormal.
bool are_subspaces_close(ConstMatrixRef basis, ConstMatrixRef other);
bool are_variances_close(ConstVectorRef variances, ConstVectorRef other);
bool are_fits_close(const LinearFit& fit, const LinearFit& other);

}  // namespace anchorpca

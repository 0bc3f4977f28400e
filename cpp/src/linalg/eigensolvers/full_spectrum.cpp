#include "linalg/eigensolvers/full_spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/eigensolvers/tridiagonal.hpp"

namespace anchorpca {
namespace {

// Above this size the eigenvectors take most of the time, and bisection is parallel.
constexpr Index kMaxQlSize = 400;

// One implicit QL step with Wilkinson's shift on rows `first` to `last`, in the square-root-free
// form of Pal, Walker and Kahan. `squares` holds the squared subdiagonal.
void apply_ql_step(Vector& diagonal, Vector& squares, Index first, Index last) {
  const double subdiagonal = std::sqrt(squares[first]);
  const double ratio = (diagonal[first + 1] - diagonal[first]) / (2 * subdiagonal);
  const double shift =
      diagonal[first] - (subdiagonal / (ratio + std::copysign(std::hypot(ratio, 1.0), ratio)));
  double cosine_square = 1;
  double sine_square = 0;
  double gamma = diagonal[last] - shift;
  double pivot_square = gamma * gamma;
  for (Index i = last - 1; i >= first; --i) {
    const double square = squares[i];
    const double norm_square = pivot_square + square;
    squares[i + 1] = sine_square * norm_square;
    const double previous_cosine_square = std::exchange(cosine_square, pivot_square / norm_square);
    sine_square = square / norm_square;
    const double previous_gamma = gamma;
    gamma = (cosine_square * (diagonal[i] - shift)) - (sine_square * previous_gamma);
    diagonal[i + 1] = previous_gamma + (diagonal[i] - gamma);
    pivot_square =
        cosine_square > 0 ? gamma * gamma / cosine_square : previous_cosine_square * square;
  }
  squares[first] = sine_square * pivot_square;
  diagonal[first] = shift + gamma;
}

// Returns the eigenvalues in descending order, or nothing if the iteration does not converge.
std::optional<Vector> compute_ql_eigenvalues(const Tridiagonal& matrix) {
  const Index size = matrix.size();
  const double negligible_square = std::pow(0.1 * kEpsilon * matrix.norm, 2);
  Vector diagonal = matrix.diagonal;
  Vector squares = matrix.subdiagonal.cwiseAbs2();
  for (Index first = 0, step_count = 0; first < size;) {
    Index last = first;
    while (last + 1 < size && squares[last] > negligible_square) ++last;
    if (last == first) {
      ++first;
      continue;
    }
    if (++step_count > 30 * size) return std::nullopt;
    apply_ql_step(diagonal, squares, first, last);
  }
  if (!diagonal.allFinite()) return std::nullopt;
  std::sort(diagonal.data(), diagonal.data() + size, std::greater());
  return diagonal;
}

Eigenpairs compute_all_eigenpairs(const SymmetricOperator& matrix) {
  const Index dim = matrix.dim();
  if (dim > kMaxQlSize || matrix.rank_bound() < dim || matrix.trace() <= 1e-300)
    return compute_top_eigenpairs(matrix, {dim});
  const SymmetricOperator dense = matrix.densify_if_full_rank();
  const SymmetricOperator::Term& term = dense.terms().front();
  const double scale = std::ldexp(1.0, std::ilogb(term.matrix.view().diagonal().maxCoeff()));
  const TridiagonalReduction reduction = tridiagonalize(term.matrix.view(), scale);
  const std::optional<Vector> values = compute_ql_eigenvalues(reduction.tridiagonal);
  if (!values) return compute_top_eigenpairs(matrix, {dim});
  const double tolerance = 4 * to_double(dim) * kEpsilon * (*values)[0];
  const Vector nonzero_values = values->head((values->array() > tolerance).count());
  Eigenpairs pairs{nonzero_values * (scale * term.weight),
                   compute_tridiagonal_eigenvectors(reduction.tridiagonal, nonzero_values),
                   Vector(), tolerance * scale * term.weight};
  reduction.apply_q(pairs.vectors);
  return pairs;
}

}  // namespace

std::vector<Eigenpairs> compute_all_eigenpairs_of_each(
    std::span<const SymmetricOperator> matrices) {
  double flops = 0;
  for (const SymmetricOperator& matrix : matrices) {
    const Index padded_rank = matrix.rank_bound() + 32;
    flops += multiply_as_double(matrix.dim() + 32, padded_rank, padded_rank, 6);
  }
  std::vector<Eigenpairs> results(matrices.size());
  parallel_for(std::ssize(matrices), flops,
               [&](Index i) { results[i] = compute_all_eigenpairs(matrices[i]); });
  return results;
}

}  // namespace anchorpca

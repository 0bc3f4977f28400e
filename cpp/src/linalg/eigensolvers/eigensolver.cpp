#include "linalg/eigensolvers/eigensolver.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/direct.hpp"
#include "linalg/eigensolvers/lanczos.hpp"
#include "linalg/eigensolvers/refinement.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

bool should_use_lanczos(Index size, const EigenOptions& options) {
  return size >= kMinLanczosSize && options.count > 0 &&
         options.count <= size / kMinLanczosSizePerEigenpair && options.cluster_tolerance == 0 &&
         options.value_count <= options.count;
}

// Returns nothing if a direct method is needed, for a flat spectrum or for ties.
std::optional<Eigenpairs> try_lanczos(Index dim,
                                      FunctionRef<Matrix(ConstMatrixRef)> multiply_vectors,
                                      const EigenOptions& options, Index max_product_count) {
  const Index capacity = std::min<Index>(max_product_count, 1024 + (8 * options.count));
  auto result =
      solve_by_lanczos(dim, multiply_vectors, options, {kLanczosBlockSize, capacity, capacity});
  if (!result || result->is_tied_at_end || result->may_underestimate_multiplicity)
    return std::nullopt;
  return std::move(result->pairs);
}

Index compute_restart_capacity(Index count, Index block_size) {
  return round_up((4 * count) + (12 * block_size), block_size);
}

// If there are ties, solves once more, with a block and a count that can hold them.
Eigenpairs solve_implicit(const SymmetricOperator& matrix, const EigenOptions& options) {
  const Index dim = matrix.dim();
  const bool has_dense_fallback = dim <= kMaxDenseFallbackSize;
  const auto solve_dense = [&] {
    return compute_top_eigenpairs(matrix.to_dense().view(), options);
  };
  if (!can_use_restarted_lanczos(dim, options.count)) return solve_dense();
  const auto run_lanczos = [&](Index count, Index block_size) {
    const Index capacity = std::min(dim, compute_restart_capacity(count, block_size));
    return solve_by_lanczos(
        dim, [&](ConstMatrixRef vectors) { return matrix.multiply(vectors); },
        {.count = count, .source_dim = options.source_dim, .source_norm = options.source_norm},
        {block_size, capacity, (has_dense_fallback ? 2 : 20) * dim});
  };
  auto result =
      run_lanczos(options.count, matrix.is_sparse() ? kSparseLanczosBlockSize : kLanczosBlockSize);
  if (matrix.is_sparse() &&
      (!result || (result->may_underestimate_multiplicity && !result->is_tied_at_end)))
    result = run_lanczos(options.count, kLanczosBlockSize);
  if (result && !result->is_tied_at_end && !result->may_underestimate_multiplicity)
    return std::move(result->pairs);
  if (has_dense_fallback) return solve_dense();
  const Index count = options.count + kMaxImplicitTieLength;
  if (result) result = run_lanczos(count, count);
  if (!result) {
    throw std::runtime_error("The Lanczos iteration for n_components=" +
                             std::to_string(options.count) + " did not converge.");
  }
  return truncate_after_tie(std::move(result->pairs), options.count);
}

// As solve_by_factor_gram, for one implicit term with a factor.
Eigenpairs solve_by_implicit_gram(const SymmetricOperator::Term& term, Index dim,
                                  EigenOptions options) {
  const ImplicitFactor factor =
      term.implicit->make_factor(Vector::Constant(dim, std::sqrt(term.weight)));
  SymmetricOperator gram(factor.cols);
  const Vector diagonal_bound =
      Vector::Constant(factor.cols, term.weight * term.implicit->diagonal.sum());
  gram.add_implicit(1, std::make_shared<ImplicitMatrix>(ImplicitMatrix{
                           factor.multiply_gram, diagonal_bound, {}, term.implicit->is_sparse}));
  options.source_dim = std::max(options.source_dim, dim);
  Eigenpairs pairs = solve_implicit(gram, options);
  pairs.vectors =
      factor.multiply(pairs.vectors * pairs.values.cwiseSqrt().cwiseInverse().asDiagonal());
  orthonormalize(pairs.vectors);
  return pairs;
}

// F * F' and F' * F have the same nonzero eigenvalues, and F maps the eigenvectors of the second to
// those of the first. All terms must be factors with positive weights.
Eigenpairs solve_by_factor_gram(const SymmetricOperator& matrix, EigenOptions options) {
  Table factors{matrix.dim(), 0, {}};
  Vector root_weights(matrix.rank_bound());
  std::vector<Index> offsets;
  for (const SymmetricOperator::Term& term : matrix.terms()) {
    offsets.push_back(factors.cols);
    root_weights.segment(factors.cols, term.matrix.cols()).setConstant(std::sqrt(term.weight));
    factors.append(table_of(term.matrix.view()));
  }
  Matrix gram = compute_gram(factors);
  for (Index j = 0; j < gram.cols(); ++j)
    gram.col(j).array() *= root_weights[j] * root_weights.array();
  options.source_dim = std::max(options.source_dim, matrix.dim());
  Eigenpairs pairs = compute_top_eigenpairs(gram, options);

  const Matrix coefficients = root_weights.asDiagonal() * pairs.vectors *
                              pairs.values.cwiseSqrt().cwiseInverse().asDiagonal();
  const auto add_term = [&](Index i, Matrix& sum) {
    const auto factor = matrix.terms()[i].matrix.view();
    multiply_add(sum, coefficients.middleRows(offsets[i], factor.cols()).transpose(),
                 factor.transpose());
  };
  pairs.vectors = matrix.sum_over_terms(pairs.size(), matrix.dim(), add_term).transpose();
  orthonormalize(pairs.vectors);
  return pairs;
}

Eigenpairs solve_weighted_dense(ConstMatrixRef matrix, double weight, EigenOptions options) {
  options.cluster_tolerance /= weight;
  options.source_norm /= weight;
  Eigenpairs pairs = compute_top_eigenpairs(matrix, options);
  pairs.values *= weight;
  pairs.next_values *= weight;
  pairs.eigenvalue_tolerance *= weight;
  return pairs;
}

}  // namespace

Eigenpairs truncate_after_tie(Eigenpairs pairs, Index count) {
  if (pairs.size() <= count) return pairs;
  const double min_value = pairs.values[count - 1] - pairs.eigenvalue_tolerance;
  pairs.values.conservativeResize((pairs.values.array() >= min_value).count());
  pairs.vectors.conservativeResize(Eigen::NoChange, pairs.size());
  return pairs;
}

Eigenpairs compute_top_eigenpairs(ConstMatrixRef matrix, const EigenOptions& options) {
  const Index dim = matrix.rows();
  if (should_use_lanczos(dim, options)) {
    const auto multiply_vectors = [&](ConstMatrixRef vectors) -> Matrix {
      return multiply(vectors.transpose(), matrix).transpose();
    };
    if (auto pairs = try_lanczos(dim, multiply_vectors, options, dim / 2)) return std::move(*pairs);
  }
  return solve_by_tridiagonalization(matrix, options);
}

Eigenpairs compute_top_eigenpairs(const SymmetricOperator& matrix, const EigenOptions& options) {
  if (matrix.has_implicit_term()) {
    const SymmetricOperator::Term& term = matrix.terms()[0];
    if (matrix.terms().size() == 1 && term.weight > 0 && term.implicit->make_factor)
      return solve_by_implicit_gram(term, matrix.dim(), options);
    return solve_implicit(matrix, options);
  }
  const Index rank = matrix.rank_bound();
  if (rank >= kMinLanczosFactorRank && rank < matrix.dim() && should_use_lanczos(rank, options)) {
    const auto multiply_vectors = [&](ConstMatrixRef vectors) { return matrix.multiply(vectors); };
    if (auto pairs = try_lanczos(matrix.dim(), multiply_vectors, options, rank / 6))
      return std::move(*pairs);
  }
  if (std::ranges::any_of(matrix.terms(), [](const auto& term) { return term.weight < 0; }))
    return compute_top_eigenpairs(matrix.to_dense().view(), options);
  if (rank < matrix.dim()) return solve_by_factor_gram(matrix, options);
  const SymmetricOperator dense = matrix.densify_if_full_rank();
  return solve_weighted_dense(dense.terms()[0].matrix.view(), dense.terms()[0].weight, options);
}

bool can_use_restarted_lanczos(Index dim, Index count) {
  return 2 * compute_restart_capacity(count, kLanczosBlockSize) <= dim;
}

double estimate_lanczos_product_count(Index count) { return to_double(300 + (6 * count)); }

double estimate_lanczos_basis_cycles(Index dim, Index count) {
  return estimate_lanczos_product_count(count) * kMultiplyAddCycles *
         multiply_as_double(3, dim, compute_restart_capacity(count, kLanczosBlockSize));
}

double estimate_factor_eigensolver_cycles(Index dim, Index rank, Index count) {
  const double gram_cycles = (multiply_as_double(rank, rank, dim) * kMultiplyAddCycles / 2) +
                             estimate_dense_eigensolver_cycles(rank, count);
  const double product_count = estimate_lanczos_product_count(count);
  if (rank < kMinLanczosFactorRank || 6 * product_count > to_double(rank)) return gram_cycles;
  return std::min(gram_cycles, product_count *
                                   multiply_as_double(kDenseProductMultiplyAdds, rank, dim) *
                                   kMultiplyAddCycles);
}

double estimate_dense_eigensolver_cycles(Index dim, Index count) {
  const double product_count =
      should_use_lanczos(dim, {count}) ? estimate_lanczos_product_count(count) : kInfinity;
  return multiply_as_double(2, dim, dim) * std::min(product_count, to_double(dim)) *
         kMultiplyAddCycles;
}

std::vector<Eigenpairs> compute_top_eigenpairs_of_each(std::span<const SymmetricOperator> matrices,
                                                       Index count) {
  double flops = 0;
  for (const SymmetricOperator& matrix : matrices) {
    const Index padded_rank = matrix.rank_bound() + 32;
    flops += multiply_as_double(matrix.dim() + 32, padded_rank, padded_rank, 2);
  }
  std::vector<Eigenpairs> results(matrices.size());
  parallel_for(std::ssize(matrices), flops,
               [&](Index i) { results[i] = compute_top_eigenpairs(matrices[i], {count}); });
  return results;
}

Matrix compute_top_eigenvectors(const SymmetricOperator& matrix, ConstMatrixRef span, Index count) {
  if (span.cols() <= 1) return span;
  Eigenpairs pairs = compute_top_eigenpairs(matrix.compute_rayleigh_quotient(span),
                                            {.count = count, .source_dim = matrix.dim()});
  const Index rank = pairs.size();
  Matrix vectors = multiply(span, complete_basis(std::move(pairs.vectors), std::max(count, rank)));
  pairs.vectors = vectors.leftCols(rank);
  vectors.leftCols(std::min(count, rank)) = canonicalize_eigenvectors(pairs, count);
  return vectors.leftCols(count);
}

SymmetricOperator project_onto_subspace(const SymmetricOperator& matrix, ConstMatrixRef basis) {
  const Eigenpairs pairs =
      compute_top_eigenpairs(matrix.compute_rayleigh_quotient(basis), {basis.cols()});
  const Matrix factor = pairs.vectors * pairs.values.cwiseSqrt().asDiagonal();
  SymmetricOperator result(matrix.dim());
  result.add_factor(1, SharedMatrix(multiply(basis, factor)));
  return result;
}

void append_small_eigenpairs(Eigenpairs& pairs, const SymmetricOperator& matrix, Index count) {
  if (pairs.size() == 0 || pairs.size() >= count || matrix.rank_bound() < matrix.dim()) return;
  const Eigen::ArrayXd diagonal = matrix.diagonal();
  if (!(diagonal > 0 && diagonal <= pairs.eigenvalue_tolerance).any()) return;
  const SharedMatrix dense = matrix.to_dense();
  const auto compute_products = [&](ConstMatrixRef basis) {
    return compute_score_products(dense.view(), basis);
  };
  ScatterEigenpairs refined =
      refine_eigenpairs(pairs, dense.view(), compute_products,
                        compute_scatter_noise_floors(diagonal.matrix()), count);
  if (refined.size() <= pairs.size()) return;
  pairs.eigenvalue_tolerance *= refined.values[refined.size() - 1] / refined.values[0];
  pairs.values = std::move(refined.values);
  pairs.vectors = std::move(refined.vectors);
}

}  // namespace anchorpca

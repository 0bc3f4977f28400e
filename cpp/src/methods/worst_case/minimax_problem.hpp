#pragma once

#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Minimizes over orthonormal bases W the largest over domains e of the loss
// offsets[e] - tr(W' * matrices[e] * W). Each matrix has trace at most 1. The dual variables are
// domain weights on the simplex. Evaluations record the best primal and dual points so far.
class MinimaxProblem {
 public:
  MinimaxProblem(std::vector<SymmetricOperator> matrices, Vector offsets, Index n_components);

  Index get_domain_count() const { return offsets_.size(); }
  Index get_feature_count() const { return matrices_.front().dim(); }
  const SymmetricOperator& get_matrix(Index e) const { return matrices_[e]; }
  double compute_offset(ConstVectorRef weights) const { return offsets_.dot(weights); }
  SymmetricOperator make_mixture(ConstVectorRef weights) const;

  // The magnitude of the part of best_loss that depends on the basis. Tolerances are relative to
  // it.
  double get_loss_scale() const;
  // The absolute rounding error of best_loss and best_bound. Requires a call of evaluate_dual.
  double get_rounding_error() const;
  // The duality gap at which the problem counts as solved.
  double get_gap_tolerance() const;
  bool is_solved() const { return best_loss - best_bound <= get_gap_tolerance(); }

  // Returns the variance along each of `vectors`, with one column per domain. The first
  // n_components vectors become best_basis if they lower best_loss.
  Matrix evaluate_primal(ConstMatrixRef vectors);
  // Returns each domain's loss when row i of `variances` has weight occupancy[i].
  Vector compute_losses(const Matrix& variances, ConstVectorRef occupancy) const;
  // Returns at least min_pair_count top eigenpairs of the mixture, including zero eigenvalues.
  // `weights` become best_weights if they raise best_bound.
  Eigenpairs evaluate_dual(const Vector& weights, Index min_pair_count);

  const Index n_components;
  Matrix best_basis;
  double best_loss = kInfinity;
  Vector best_weights;
  double best_bound = -kInfinity;

 private:
  std::vector<SymmetricOperator> matrices_;
  Vector offsets_;
  Vector traces_;
};

// Returns the indices of the domains with positive weight, and of the 32 others of largest loss.
std::vector<Index> select_working_set(const Vector& weights, const Vector& losses);

// Returns the x on the simplex that maximizes linear_term' * x - x' * hessian * x / 2.
// `initial_x` must be feasible. Tolerances are relative to `loss_scale`.
Vector solve_simplex_qp(const Matrix& hessian, const Vector& linear_term, Vector initial_x,
                        double loss_scale);

// Returns one value that approximates, in Hessians, all eigenvalues of `matrix` after known_values.
double estimate_tail_eigenvalue(const Vector& known_values, const SymmetricOperator& matrix);

// The solution of the convex relaxation, which is vectors * diag(occupancy) * vectors' in place of
// a projector. `vectors` are top eigenvectors of the mixture. Tied ones have occupancy in (0, 1).
struct Relaxation {
  Matrix vectors;
  Vector occupancy;
  bool has_converged;
};

Relaxation maximize_dual(MinimaxProblem& problem);

// Runs a local minimization from `basis`. Returns false if it reached the iteration limit.
bool minimize_primal(MinimaxProblem& problem, Matrix basis, const Relaxation& relaxation);

}  // namespace anchorpca

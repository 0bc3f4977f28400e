// Sequential quadratic programming on the basis. Each step minimizes the largest linearized loss
// plus the quadratic term of the mixture, by solving the dual of that subproblem on the simplex.

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/worst_case/minimax_problem.hpp"

namespace anchorpca {
namespace {

// Approximates the Hessian at `basis`. The mixture is diagonal within `basis` and within
// next_directions, the adjacent eigenvectors. All other directions have variance tail_eigenvalue.
struct TangentPreconditioner {
  Matrix basis;
  Matrix next_directions;
  Vector values;  // Variances along `basis`, then along next_directions.
  double tail_eigenvalue;

  TangentPreconditioner(const Matrix& span, const Matrix& leading_eigenvectors,
                        const SymmetricOperator& mixture) {
    const Index n_components = span.cols();
    Matrix residual = leading_eigenvectors;
    multiply_add(residual, span, multiply(span.transpose(), leading_eigenvectors), -1);
    const Eigenpairs residual_pairs = compute_top_eigenpairs(
        compute_gram(table_of(residual)),
        {.count = leading_eigenvectors.cols() - n_components, .source_norm = 1});
    Matrix extended_basis(span.rows(), leading_eigenvectors.cols());
    extended_basis << span,
        multiply(residual,
                 complete_basis(canonicalize_eigenvectors(
                                    residual_pairs, leading_eigenvectors.cols() - n_components),
                                leading_eigenvectors.cols() - n_components));
    orthonormalize(extended_basis, n_components);
    basis = compute_top_eigenvectors(mixture, span, n_components);
    next_directions = compute_top_eigenvectors(
        mixture, extended_basis.rightCols(extended_basis.cols() - n_components),
        extended_basis.cols() - n_components);
    extended_basis << basis, next_directions;
    values = mixture.compute_quadratic_forms(extended_basis);
    tail_eigenvalue = estimate_tail_eigenvalue(values, mixture);
  }

  // Multiplies `tangent` by the inverse square root of the damped Hessian.
  Matrix apply_preconditioner(Matrix tangent, double damping) const {
    const auto compute_inverse_root = [&](Index i, double other_value) {
      return 1 / std::sqrt(std::max(values[i] - other_value, 0.0) + damping);
    };
    Matrix coefficients = multiply(next_directions.transpose(), tangent);
    for (Index i = 0; i < basis.cols(); ++i) {
      const double tail_factor = compute_inverse_root(i, tail_eigenvalue);
      tangent.col(i) *= tail_factor;
      for (Index j = 0; j < next_directions.cols(); ++j)
        coefficients(j, i) *= compute_inverse_root(i, values[basis.cols() + j]) - tail_factor;
    }
    multiply_add(tangent, next_directions, coefficients);
    return tangent;
  }
};

// Returns the preconditioned descent direction of each loss in working_set, one per column.
Matrix compute_preconditioned_gradients(const MinimaxProblem& problem,
                                        const TangentPreconditioner& preconditioner,
                                        const std::vector<Index>& working_set, double damping) {
  Matrix gradients(preconditioner.basis.size(), working_set.size());
  const double flops = multiply_as_double(gradients.size(), problem.get_feature_count(), 2);
  parallel_for(gradients.cols(), flops, [&](Index c) {
    Matrix products = problem.get_matrix(working_set[c]).multiply(preconditioner.basis);
    multiply_add(products, preconditioner.basis,
                 multiply(preconditioner.basis.transpose(), products), -1);
    Eigen::Map<Matrix>(gradients.col(c).data(), products.rows(), products.cols()) =
        preconditioner.apply_preconditioner(products, damping);
  });
  return gradients;
}

}  // namespace

bool minimize_primal(MinimaxProblem& problem, Matrix basis, const Relaxation& relaxation) {
  constexpr int kMaxIterations = 1000;
  const auto evaluate_losses = [&](const Matrix& trial_basis) {
    return problem.compute_losses(problem.evaluate_primal(trial_basis),
                                  Vector::Ones(problem.n_components));
  };
  Vector losses = evaluate_losses(basis);
  Vector weights = problem.best_weights;
  if ((weights.array() > 0).count() > 256) weights = Vector::Unit(problem.get_domain_count(), 0);
  double damping =
      std::max(losses.maxCoeff() - problem.best_bound, 1e-6 * problem.get_loss_scale());
  int iteration = 0;
  for (; iteration < kMaxIterations && !problem.is_solved(); ++iteration) {
    check_interrupt();
    const double loss_scale = problem.get_loss_scale();
    const TangentPreconditioner preconditioner(basis, relaxation.vectors,
                                               problem.make_mixture(weights));
    const std::vector<Index> working_set = select_working_set(weights, losses);
    const Matrix gradients =
        compute_preconditioned_gradients(problem, preconditioner, working_set, damping);
    const Matrix hessian = 2 * compute_gram(table_of(gradients));
    const Vector working_losses = losses(working_set);
    Vector multipliers =
        solve_simplex_qp(hessian, working_losses, weights(working_set), loss_scale);
    const Vector linear_reductions = multiply(hessian, multipliers);
    const double max_loss = losses.maxCoeff();
    const double predicted_reduction =
        max_loss - multipliers.dot(working_losses - (0.5 * linear_reductions));
    weights.setZero();
    weights(working_set) = multipliers;
    if (predicted_reduction <
        std::max(problem.get_rounding_error(), 1e-6 * (max_loss - problem.best_bound)))
      break;

    bool is_accepted = false;
    for (int attempt = 0; attempt < 2 && !is_accepted; ++attempt) {
      const Matrix combined_gradient = multiply(gradients, multipliers);
      Matrix trial_basis =
          preconditioner.basis +
          preconditioner.apply_preconditioner(
              Eigen::Map<const Matrix>(combined_gradient.data(), basis.rows(), basis.cols()),
              damping);
      orthonormalize(trial_basis);
      const Vector trial_losses = evaluate_losses(trial_basis);
      is_accepted = max_loss - trial_losses.maxCoeff() > 0.1 * predicted_reduction;
      if (is_accepted) {
        basis = std::move(trial_basis);
        losses = trial_losses;
      } else {
        // Second-order correction: solve the QP again with the losses at trial_basis.
        multipliers = solve_simplex_qp(hessian, trial_losses(working_set) + linear_reductions,
                                       multipliers, loss_scale);
      }
    }
    // The loss can fall by many orders of magnitude in one step. Damping that stayed far above it
    // would make the next predicted reduction small enough to end the iteration.
    damping = is_accepted ? std::min(damping / 2, loss_scale) : 4 * damping;
    damping = std::max(damping, 1e-12 * loss_scale);
  }
  // At a minimum with zero duality gap, the multipliers are optimal dual weights.
  if (!problem.is_solved()) problem.evaluate_dual(weights, problem.n_components);
  return iteration < kMaxIterations;
}

}  // namespace anchorpca

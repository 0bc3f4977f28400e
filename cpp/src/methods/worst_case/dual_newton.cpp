// Newton's method for the concave dual. The sum of the top eigenvalues is not differentiable where
// the last of them is tied, so it is smoothed by Fermi-Dirac occupancies at decreasing temperature.

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "methods/worst_case/minimax_problem.hpp"

namespace anchorpca {
namespace {

// The mixture's eigenpairs at `weights`, and their occupancies and dual value at one temperature.
struct DualPoint {
  Vector weights;
  Eigenpairs pairs;
  Vector occupancy{};
  double smoothed_bound = 0;

  void update_smoothed_bound(const MinimaxProblem& problem, double temperature) {
    const Index n_components = problem.n_components;
    const Vector& values = pairs.values;
    const double reference_value = values[std::min(n_components, values.size() - 1)];
    const Eigen::ArrayXd scaled_values = (values.array() - reference_value) / temperature;
    const auto update_occupancy = [&](double fermi_level) {
      occupancy = (1 + (fermi_level - scaled_values).min(100.0).max(-100.0).exp()).inverse();
      return occupancy.tail(values.size() - n_components).sum() -
             (1 - occupancy.head(n_components).array()).sum();
    };
    double low = -40;
    double high = scaled_values[n_components - 1] + 40;
    double fermi_level = (low + high) / 2;
    for (int step = 0; step < 100; ++step) {
      const double occupancy_excess = update_occupancy(fermi_level);
      if (std::abs(occupancy_excess) < 1e-13) break;
      (occupancy_excess > 0 ? low : high) = fermi_level;
      fermi_level += occupancy_excess / (occupancy.array() * (1 - occupancy.array())).sum();
      if (!(fermi_level > low && fermi_level < high)) fermi_level = (low + high) / 2;
    }
    smoothed_bound = problem.compute_offset(weights) - values.head(n_components).sum();
    for (Index i = 0; i < values.size(); ++i) {
      const double signed_distance = (i < n_components ? -1 : 1) * (scaled_values[i] - fermi_level);
      smoothed_bound -= temperature * (std::max(signed_distance, 0.0) +
                                       std::log1p(std::exp(-std::abs(signed_distance))));
    }
  }

  bool is_tie_truncated() const { return occupancy.minCoeff() > 1e-2; }
  Index count_occupied() const { return (occupancy.array() > 1e-9).count(); }
};

// Entry (j, i) is the divided difference of occupancy over eigenvalues i and j, which weights their
// term in the Hessian. It is doubled if j is unoccupied, because entry (i, j) is then omitted.
Matrix compute_divided_differences(const DualPoint& point, double temperature) {
  const Vector& values = point.pairs.values;
  const Vector& occupancy = point.occupancy;
  const Index occupied_count = point.count_occupied();
  Matrix divided_differences(values.size(), occupied_count);
  for (Index i = 0; i < occupied_count; ++i) {
    for (Index j = 0; j < values.size(); ++j) {
      const double gap = values[i] - values[j];
      const double slope = std::abs(gap) > 1e-3 * temperature
                               ? (occupancy[i] - occupancy[j]) / gap
                               : occupancy[i] * (1 - occupancy[i]) / temperature;
      divided_differences(j, i) = std::max(slope, 0.0) * (j < occupied_count ? 1 : 2);
    }
  }
  return divided_differences;
}

// Returns the negative Hessian on working_set, as the Gram matrix of one column per domain.
Matrix compute_negative_hessian(const MinimaxProblem& problem, const DualPoint& point,
                                const std::vector<Index>& working_set, double temperature) {
  const Matrix& vectors = point.pairs.vectors;
  const Index occupied_count = point.count_occupied();
  const Matrix divided_differences = compute_divided_differences(point, temperature);
  const Matrix roots = divided_differences.cwiseSqrt();
  const double tail_eigenvalue =
      estimate_tail_eigenvalue(point.pairs.values, problem.make_mixture(point.weights));
  const Vector tail_roots =
      (2 * point.occupancy.head(occupied_count).array() /
       (point.pairs.values.head(occupied_count).array() - tail_eigenvalue).max(temperature))
          .sqrt();
  Matrix gram_factor((problem.get_feature_count() + vectors.cols()) * occupied_count,
                     working_set.size());
  const double flops = multiply_as_double(gram_factor.size(), problem.get_feature_count(), 2);
  parallel_for(gram_factor.cols(), flops, [&](Index c) {
    Matrix products = problem.get_matrix(working_set[c]).multiply(vectors.leftCols(occupied_count));
    Matrix projections = multiply(vectors.transpose(), products);
    multiply_add(products, vectors, projections, -1);
    // The Fermi level shifts with the eigenvalues, so that the occupancies sum to n_components.
    projections.diagonal().array() -= projections.diagonal().dot(divided_differences.diagonal()) /
                                      (divided_differences.diagonal().sum() + 1e-300);
    projections.array() *= roots.array();
    products *= tail_roots.asDiagonal();
    gram_factor.col(c) << Eigen::Map<Vector>(projections.data(), projections.size()),
        Eigen::Map<Vector>(products.data(), products.size());
  });
  return compute_gram(table_of(gram_factor));
}

// Starts with uniform weights on the domains of largest loss under pooled PCA. With many domains,
// most have weight 0 at the optimum.
DualPoint make_initial_point(MinimaxProblem& problem, Index min_pair_count) {
  Vector weights =
      Vector::Constant(problem.get_domain_count(), 1 / to_double(problem.get_domain_count()));
  DualPoint point{weights, problem.evaluate_dual(weights, min_pair_count)};
  const Vector losses = problem.compute_losses(problem.evaluate_primal(point.pairs.vectors),
                                               Vector::Ones(problem.n_components));
  weights.setZero();
  const std::vector<Index> working_set = select_working_set(weights, losses);
  if (std::ssize(working_set) == problem.get_domain_count()) return point;
  for (const Index e : working_set) weights[e] = 1 / to_double(working_set.size());
  return {weights, problem.evaluate_dual(weights, min_pair_count)};
}

}  // namespace

Relaxation maximize_dual(MinimaxProblem& problem) {
  constexpr int kMaxIterations = 400;
  Index min_pair_count =
      std::min(problem.get_feature_count(),
               problem.n_components + std::max<Index>(6, problem.n_components / 2));
  DualPoint point = make_initial_point(problem, min_pair_count);
  Matrix variances = problem.evaluate_primal(point.pairs.vectors);
  double temperature =
      std::max(problem.get_gap_tolerance() / 10, (problem.best_loss - problem.best_bound) / 100);
  int iteration = 0;
  for (; iteration < kMaxIterations && !problem.is_solved(); ++iteration) {
    check_interrupt();
    const double min_temperature = problem.get_gap_tolerance() / 10;
    const double min_increase = std::max(1e-3 * min_temperature, problem.get_rounding_error() / 8);
    point.update_smoothed_bound(problem, temperature);
    const Vector gradient = problem.compute_losses(variances, point.occupancy);
    const std::vector<Index> working_set = select_working_set(point.weights, gradient);
    const Matrix hessian = compute_negative_hessian(problem, point, working_set, temperature);
    const Vector current_weights = point.weights(working_set);
    const Vector linear_term = gradient(working_set) + multiply(hessian, current_weights).col(0);
    Vector step = Vector::Zero(problem.get_domain_count());
    step(working_set) =
        solve_simplex_qp(hessian, linear_term, current_weights, problem.get_loss_scale()) -
        current_weights;

    const double predicted_increase =
        (gradient.array() - gradient.dot(point.weights)).matrix().dot(step);
    bool is_accepted = false;
    int trial_count = 0;
    for (double step_size = 1; !is_accepted && step_size * predicted_increase > min_increase;
         step_size /= 4) {
      ++trial_count;
      DualPoint trial{(point.weights + (step_size * step)).cwiseMax(0), {}};
      trial.weights /= trial.weights.sum();
      trial.pairs = problem.evaluate_dual(trial.weights, min_pair_count);
      trial.update_smoothed_bound(problem, temperature);
      is_accepted =
          trial.smoothed_bound > point.smoothed_bound + (0.01 * step_size * predicted_increase);
      if (is_accepted) point = std::move(trial);
    }
    // The smoothed bound is not differentiable where an occupied eigenvalue crosses one that was
    // not computed. If backtracking suggests that, compute more eigenpairs.
    if (trial_count > 2 && min_pair_count < problem.get_feature_count() &&
        point.is_tie_truncated()) {
      min_pair_count = std::min(problem.get_feature_count(), 2 * min_pair_count);
      point.pairs = problem.evaluate_dual(point.weights, min_pair_count);
      variances = problem.evaluate_primal(point.pairs.vectors);
      continue;
    }
    if (is_accepted) variances = problem.evaluate_primal(point.pairs.vectors);
    if (is_accepted && predicted_increase > temperature) continue;
    if (temperature <= min_temperature) break;
    temperature = std::max(min_temperature, temperature / 8);
    // The computed eigenpairs must extend beyond the occupied ones.
    point.update_smoothed_bound(problem, temperature);
    min_pair_count =
        std::clamp(point.count_occupied() + 4, min_pair_count, problem.get_feature_count());
  }
  point.update_smoothed_bound(problem, temperature);
  return {std::move(point.pairs.vectors), std::move(point.occupancy), iteration < kMaxIterations};
}

}  // namespace anchorpca

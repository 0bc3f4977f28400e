#include <cmath>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>

#include "anchorpca/validation.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/anchor/joint_span.hpp"
#include "methods/anchor/problem.hpp"
#include "methods/anchor/projectors.hpp"
#include "methods/checks.hpp"

namespace anchorpca {
namespace {

// Larger folds run one at a time: each is parallel inside, and needs much memory.
constexpr Index kMaxParallelFoldDim = 512;
constexpr double kMaxParallelFoldValues = 4e6;

template <class Item>
std::vector<Item> select_training_items(std::span<const Item> items, Index held_out, bool forward) {
  std::vector<Item> part(items.begin(), items.begin() + held_out);
  if (!forward) part.insert(part.end(), items.begin() + held_out + 1, items.end());
  return part;
}

// Factors of the domains' covariances and projectors, in the coordinates of their joint span.
struct JointSpanDomains {
  std::vector<SharedMatrix> covariance_factors;
  std::vector<Matrix> projectors;

  // The first `domain_count` domains have no variance beyond this many coordinates.
  Index count_coordinates(Index domain_count) const {
    Index count = 0;
    for (Index e = 0; e < domain_count; ++e) count += covariance_factors[e].cols();
    return count;
  }

  void add_covariance(SymmetricOperator& sum, double weight, Index e) const {
    const SharedMatrix& factor = covariance_factors[e];
    if (factor.cols() > 0) sum.add_factor(weight, factor.block(0, 0, sum.dim(), factor.cols()));
  }
};

// Returns nothing if `fold_count` folds are estimated to be faster in the feature space.
std::optional<JointSpanDomains> try_joint_span(std::span<const SymmetricOperator> covariances,
                                               const AnchorOptions& options,
                                               ConstVectorRef penalties, Index fold_count) {
  // The infinite penalty needs only the mean projector, whose rank is low unless it is soft.
  const Index penalty_count =
      options.softness > 0 ? penalties.size() : (penalties.array() < kInfinity).count();
  if (!should_use_joint_span(covariances, options.n_components, fold_count,
                             fold_count * penalty_count))
    return std::nullopt;
  const std::vector<Eigenpairs> spectra =
      express_in_joint_span(DomainEigenpairs(covariances).compute_all());
  if (spectra.empty()) return std::nullopt;
  JointSpanDomains result{
      {}, compute_local_projectors(spectra, options.n_components, options.softness)};
  for (const Eigenpairs& pairs : spectra) {
    result.covariance_factors.emplace_back(
        Matrix(pairs.vectors * pairs.values.cwiseSqrt().asDiagonal()));
  }
  return result;
}

// One held-out domain and its scores, which are NaN until they are computed.
class AnchorFold {
 public:
  AnchorFold(std::span<const Moments> moments, const AnchorOptions& options,
             ConstVectorRef penalties, Index held_out_index, bool forward)
      : training(prepare_domains(select_training_items(moments, held_out_index, forward),
                                 options.domains)),
        held_out(moments[held_out_index], training.scale, options.domains.center, held_out_index),
        scores(Vector::Constant(penalties.size(), std::numeric_limits<double>::quiet_NaN())),
        options_(options),
        penalties_(penalties) {}

  // Leaves out the penalties whose subspace depends on the coordinate axes of the features.
  void score_in_joint_span(const JointSpanDomains& joint, Index held_out_index, bool forward) {
    const Index dim =
        joint.count_coordinates(forward ? held_out_index : std::ssize(joint.projectors));
    if (dim <= options_.n_components) return;
    SymmetricOperator sum(dim);
    std::vector<Matrix> projectors;
    for (Index i = 0; i < training.size(); ++i) {
      const Index e = i < held_out_index ? i : i + 1;
      joint.add_covariance(sum, training.weights[i], e);
      projectors.emplace_back(joint.projectors[e].topRows(dim));
    }
    SymmetricOperator pooled(dim);
    pooled.add_dense(1, sum.to_dense());
    HeldOutDomain joint_held_out = held_out;
    joint_held_out.covariance = SymmetricOperator(dim);
    joint.add_covariance(joint_held_out.covariance, 1, held_out_index);
    AnchorProblem problem(training, std::move(pooled), projectors, options_);
    problem.densify_penalty_term();
    parallel_for(scores.size(), multiply_as_double(scores.size(), dim, dim, dim), [&](Index i) {
      if (const std::optional<Matrix> basis = problem.find_unique_subspace(penalties_[i]))
        scores[i] = joint_held_out.compute_explained_ratio(*basis);
    });
  }

  void score_remaining_penalties(std::span<const Matrix> projectors) {
    const Index dim = training.dim();
    AnchorProblem problem(training, training.compute_pooled_covariance(), projectors, options_);
    problem.densify_penalty_term();
    std::vector<Matrix> bases(scores.size());
    parallel_for(scores.size(), multiply_as_double(scores.size(), dim, dim, dim), [&](Index i) {
      if (std::isnan(scores[i])) bases[i] = problem.compute_basis(penalties_[i]);
    });
    // A product with an implicit covariance is parallel inside.
    for (Index i = 0; i < scores.size(); ++i) {
      if (std::isnan(scores[i])) scores[i] = held_out.compute_explained_ratio(bases[i]);
    }
  }

  const Domains training;
  const HeldOutDomain held_out;
  Vector scores;

 private:
  AnchorOptions options_;
  Vector penalties_;
};

std::vector<Matrix> compute_domain_projectors(const Domains& domains,
                                              const AnchorOptions& options) {
  DomainEigenpairs eigenpairs(domains.covariances);
  return compute_local_projectors(eigenpairs, options.n_components, options.softness);
}

bool should_run_folds_in_parallel(const Domains& domains, bool has_joint_span) {
  Index rank = 0;
  for (const SymmetricOperator& covariance : domains.covariances) rank += covariance.rank_bound();
  if (domains.dim() <= kMaxParallelFoldDim) return true;
  return rank <= kMaxParallelFoldDim &&
         (has_joint_span || multiply_as_double(rank, domains.dim()) <= kMaxParallelFoldValues);
}

}  // namespace

Vector compute_default_penalties(std::span<const Moments> moments, const DomainOptions& options) {
  constexpr Index kFiniteCount = 9;
  const Eigenpairs top =
      compute_top_eigenpairs(prepare_domains(moments, options).compute_pooled_covariance(), {1});
  const double unit = (top.size() > 0 ? top.values[0] : 1) / multiply_as_double(2, moments.size());
  Vector penalties(kFiniteCount + 2);
  penalties[0] = 0;
  for (Index i = 0; i < kFiniteCount; ++i)
    penalties[i + 1] = unit * std::pow(10.0, (to_double(i) / 2) - 2);
  penalties[kFiniteCount + 1] = kInfinity;
  return penalties;
}

Matrix cross_validate_anchor(std::span<const Moments> moments, const AnchorOptions& options,
                             ConstVectorRef penalties, bool forward) {
  if (options.variance_fraction != 0) {
    throw std::invalid_argument("Cross-validation requires variance_fraction=0, got " +
                                std::to_string(options.variance_fraction) + ".");
  }
  // Invalid domains are detected here, while they still have their original indices.
  const Domains all = prepare_domains(moments, options.domains);
  check_component_count(options.n_components, all.dim());
  check_softness(options.softness, all);
  const Index first = forward ? 2 : 0;
  Matrix scores(penalties.size(), all.size() - first);

  // Scales differ between folds; without them a domain's eigenpairs are the same in every fold.
  std::optional<JointSpanDomains> shared_span;
  std::vector<Matrix> shared_projectors;
  if (!options.domains.scale) {
    shared_span = try_joint_span(all.covariances, options, penalties, scores.cols());
    if (!shared_span) shared_projectors = compute_domain_projectors(all, options);
  }
  const auto score_fold = [&](Index fold_index) {
    const Index e = first + fold_index;
    AnchorFold fold(moments, options, penalties, e, forward);
    if (shared_span) fold.score_in_joint_span(*shared_span, e, forward);
    if (options.domains.scale) {
      std::vector<SymmetricOperator> covariances = fold.training.covariances;
      covariances.push_back(fold.held_out.covariance);
      if (const auto span = try_joint_span(covariances, options, penalties, 1))
        fold.score_in_joint_span(*span, fold.training.size(), true);
    }
    if (fold.scores.hasNaN()) {
      fold.score_remaining_penalties(
          shared_projectors.empty() ? compute_domain_projectors(fold.training, options)
                                    : select_training_items<Matrix>(shared_projectors, e, forward));
    }
    scores.col(fold_index) = fold.scores;
  };
  const double flops =
      multiply_as_double(scores.size(), all.dim() + 32, all.dim() + 32, all.dim() + 32);
  // Zero flops make the loop serial.
  parallel_for(scores.cols(),
               should_run_folds_in_parallel(all, shared_span.has_value()) ? flops : 0, score_fold);
  return scores;
}

}  // namespace anchorpca

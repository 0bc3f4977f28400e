#include <algorithm>

#include "anchorpca/validation.hpp"
#include "data/partition.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/anchor/projectors.hpp"
#include "methods/checks.hpp"
#include "moments/implicit_moments.hpp"
#include "moments/scaling.hpp"

namespace anchorpca {
namespace {

// The weighted squared norms of some dense rows in the scaled space.
struct SquaredNorms {
  double total = 0;
  double explained = 0;
};

std::vector<SquaredNorms> sum_squared_norms(const GroupedRows& data,
                                            std::span<const Moments> moments, ConstVectorRef scale,
                                            bool center, ConstMatrixRef components) {
  const Vector inverse_scale = scale.cwiseInverse();
  const Matrix weights = components.transpose();
  const auto sum_segment = [&](const Segment& segment) {
    SquaredNorms squares;
    if (moments[segment.group].is_empty()) return squares;
    const Vector mean = center ? Vector(moments[segment.group].mean()) : Vector::Zero(data.cols());
    visit_weighted_blocks(*segment.table, segment.rows, mean,
                          [&](Index /*first*/, MatrixRef block) {
                            if (scale.size() > 0) block.array().colwise() *= inverse_scale.array();
                            squares.explained += multiply(weights, block).squaredNorm();
                            squares.total += block.squaredNorm();
                          });
    return squares;
  };
  std::vector<SquaredNorms> totals(moments.size());
  map_reduce_segments(data, multiply_as_double(data.cols(), 32 + components.cols()), sum_segment,
                      [&](const Segment& segment, const SquaredNorms& squares) {
                        totals[segment.group].total += squares.total;
                        totals[segment.group].explained += squares.explained;
                      });
  return totals;
}

}  // namespace

Vector compute_explained_variance_ratios(const GroupedRows& data, const Projection& projection,
                                         bool center) {
  if (data.has_sparse_table())
    return compute_explained_variance_ratios(make_implicit_moments(data), projection, center);
  // With few columns, one pass for the whole scatter is faster than two for a part of it.
  if (data.cols() <= 64 + (2 * projection.components.cols())) {
    return compute_explained_variance_ratios(accumulate(data), projection, center);
  }
  const std::vector<Moments> means = accumulate(data, {.has_scatter = false});
  Vector ratios(means.size());
  for (Index e = 0; const SquaredNorms& squares : sum_squared_norms(
                        data, means, projection.scale, center, projection.components)) {
    check_has_variance(means[e], squares.total, e);
    ratios[e++] = std::min(1.0, squares.explained / squares.total);
  }
  return ratios;
}

Vector compute_explained_variance_ratios(std::span<const Moments> moments,
                                         const Projection& projection, bool center) {
  const ConstMatrixRef components = projection.components;
  Vector ratios(moments.size());
  parallel_for(ratios.size(),
               multiply_as_double(ratios.size(), components.size(), components.rows()),
               [&](Index e) {
                 ratios[e] = HeldOutDomain(moments[e], projection.scale, center, e)
                                 .compute_explained_ratio(components);
               });
  return ratios;
}

DomainReport evaluate(std::span<const Moments> moments, const Projection& projection, bool center) {
  const ConstMatrixRef components = projection.components;
  const Index size = std::ssize(moments);
  const Index dim = components.rows();
  const Index count = components.cols();
  DomainReport report{Vector(size), Vector(size), Vector(size), Vector(size), Vector(size)};
  parallel_for(size, multiply_as_double(size, dim + 32, dim + 32, dim + 32), [&](Index e) {
    const HeldOutDomain domain(moments[e], projection.scale, center, e);
    report.explained_variance_ratio[e] = domain.compute_explained_ratio(components);
    Eigenpairs top_pairs = compute_top_eigenpairs(domain.covariance, {count});
    report.best_ratio[e] = std::min(
        1.0, top_pairs.values.head(std::min(count, top_pairs.size())).sum() / domain.trace);
    const Matrix overlaps =
        multiply(components.transpose(), compute_projector_factor(std::move(top_pairs), count));
    report.agreement[e] = std::min(1.0, overlaps.squaredNorm() / to_double(count));

    Vector shift = (moments[e].mean() - projection.mean) + moments[e].mean_error();
    if (projection.scale.size() > 0) shift.array() /= projection.scale.array();
    const Matrix inside = multiply(shift.transpose(), components);
    multiply_add(shift, components, inside.transpose(), -1);
    report.shift_inside[e] = inside.norm();
    report.shift_outside[e] = shift.norm();
  });
  return report;
}

}  // namespace anchorpca

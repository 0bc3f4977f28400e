#include "methods/outliers/distances.hpp"

#include <algorithm>
#include <cmath>

#include "data/partition.hpp"
#include "data/row_blocks.hpp"
#include "data/sparse_blocks.hpp"
#include "moments/implicit_moments.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

constexpr double kDistanceFlopsPerValue = 32;
// Replaces a squared distance that overflows in scaled units.
constexpr double kMaxSquaredDistance = 1e305;

// Calls visit(row of the table, squared distance).
template <class Visit>
void visit_squared_distances(const Segment& segment, ConstVectorRef center, ConstVectorRef scale,
                             const Visit& visit) {
  const Table& table = *segment.table;
  const auto visit_row = [&](Index index, double square) {
    visit(segment.rows[index], std::clamp(square, 0.0, kMaxSquaredDistance));
  };
  if (table.sparse != nullptr) {
    const SparseCentering centering = make_sparse_centering(table, segment.rows, center);
    const SparseNorms norms(centering, scale);
    return visit_sparse_blocks(table, segment.rows, centering,
                               [&](Index first, const PackedSparseRows& block) {
                                 for (Index i = 0; i < block.rows(); ++i)
                                   visit_row(first + i, norms.compute_squared_norm(block, i));
                               });
  }
  const Vector inverse_scale = scale.cwiseInverse();
  visit_blocks(table, segment.rows, center, [&](Index first, const MatrixRef& block) {
    for (Index i = 0; i < block.cols(); ++i) {
      visit_row(first + i, scale.size() > 0 ? block.col(i).cwiseProduct(inverse_scale).squaredNorm()
                                            : block.col(i).squaredNorm());
    }
  });
}

struct DominantRow {
  double max_square = -1;
  double total = 0;
  Index row = 0;

  void add(const DominantRow& other) {
    total += other.total;
    if (other.max_square <= max_square) return;
    max_square = other.max_square;
    row = other.row;
  }
};

}  // namespace

Vector compute_transformed_distances(const GroupedRows& data, ConstMatrixRef centers,
                                     ConstVectorRef scale) {
  std::vector<Index> first_rows{0};
  for (const Table& table : data.tables) first_rows.push_back(first_rows.back() + table.rows);
  Vector distances(first_rows.back());
  const auto write_segment = [&](const Segment& segment) {
    double* const output = distances.data() + first_rows[data.is_coded() ? 0 : segment.group];
    return attribute_faults_to_group(segment.group, [&] {
      visit_squared_distances(segment, centers.col(segment.group), scale,
                              [&](Index row, double square) { output[row] = std::cbrt(square); });
      return segment.rows.count;
    });
  };
  map_reduce_segments(data, kDistanceFlopsPerValue * to_double(data.cols()), write_segment,
                      [](const Segment& /*segment*/, Index /*row_count*/) {});
  return distances;
}

Vector sum_squared_deviations(const GroupedRows& data, ConstVectorRef center) {
  Vector squares = Vector::Zero(data.cols());
  for (const Moments& part : make_implicit_moments(data)) {
    if (part.is_empty()) continue;
    const Vector offset = (part.mean() - center) + part.mean_error();
    squares += make_scatter_operator(part).diagonal() + (part.get_weight() * offset.cwiseAbs2());
  }
  return squares;
}

DominantRows find_dominant_rows(const GroupedRows& data, ConstMatrixRef centers,
                                ConstVectorRef scale) {
  const auto search_segment = [&](const Segment& segment) {
    DominantRow dominant;
    visit_squared_distances(
        segment, centers.col(segment.group), scale, [&](Index row, double square) {
          const double weight = segment.table->get_weight(row);
          if (weight > 0) dominant.add({std::min(weight, 1.0) * square, weight * square, row});
        });
    return dominant;
  };
  std::vector<DominantRow> groups(centers.cols());
  map_reduce_segments(data, kDistanceFlopsPerValue * to_double(data.cols()), search_segment,
                      [&](const Segment& segment, const DominantRow& dominant) {
                        groups[segment.group].add(dominant);
                      });
  DominantRows result{Vector(centers.cols()), Vector(centers.cols()), {}};
  for (Index e = 0; const DominantRow& dominant : groups) {
    result.max_squares[e] = dominant.max_square;
    result.totals[e++] = dominant.total;
    result.rows.push_back(dominant.row);
  }
  return result;
}

bool may_have_dominant_row(const Moments& moments, ConstVectorRef scale, bool center,
                           double total) {
  if (moments.bounds.cols() == 0 || moments.get_weight() < kMinDominanceRowCount || total == 0)
    return false;
  const auto bounds = moments.bounds.view();
  double max_square = 0;
  for (Index j = 0; j < bounds.rows(); ++j) {
    const double origin = center ? moments.mean()[j] : 0;
    const double deviation =
        std::max(origin - bounds(j, 0), bounds(j, 1) - origin) / (scale.size() > 0 ? scale[j] : 1);
    max_square += deviation * deviation;
  }
  return max_square > kDominantRowFraction * total;
}

bool may_have_dominant_row(std::span<const Moments> moments, ConstVectorRef scale, bool center) {
  return std::ranges::any_of(moments, [&](const Moments& part) {
    if (part.get_weight() < kMinDominanceRowCount) return false;
    Vector squares = make_scatter_operator(part, center).diagonal();
    if (scale.size() > 0) squares.array() /= scale.array().square();
    return may_have_dominant_row(part, scale, center, squares.sum());
  });
}

}  // namespace anchorpca

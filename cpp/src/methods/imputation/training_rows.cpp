#include "methods/imputation/training_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "data/group_rows.hpp"
#include "kernels/simd.hpp"
#include "methods/imputation/conditional_means.hpp"
#include "runtime/random.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca::imputation {
namespace {

constexpr double kPassFlops = 32;  // Multiply-adds in the time of one pass over a value.

// Sorts by the count of missing values, then by their locations, then by the observed values. This
// makes equal patterns adjacent, and is invariant to the units and the offset of each feature.
// Returns the number of rows with an observed value, which come first.
Index sort_rows(MatrixRef rows) {
  std::vector<Index> missing_counts(rows.cols());
  for (Index i = 0; i < rows.cols(); ++i) missing_counts[i] = rows.col(i).array().isNaN().count();
  std::vector<Index> order(rows.cols());
  std::iota(order.begin(), order.end(), 0);
  Index comparison_count = 0;
  std::ranges::sort(order, [&](Index first, Index second) {
    if (++comparison_count % 4096 == 0) check_interrupt();
    if (missing_counts[first] != missing_counts[second])
      return missing_counts[first] < missing_counts[second];
    const auto left = rows.col(first), right = rows.col(second);
    for (Index j = 0; missing_counts[first] > 0 && j < rows.rows(); ++j) {
      if (std::isnan(left[j]) != std::isnan(right[j])) return std::isnan(right[j]);
    }
    return std::ranges::lexicographical_compare(left, right);
  });
  for (Index start = 0; start < rows.cols(); ++start) {
    Index current = start;
    while (order[current] != start) {
      if (current % 1024 == 0) check_interrupt();
      rows.col(current).swap(rows.col(order[current]));
      current = std::exchange(order[current], current);
    }
    order[current] = current;
  }
  return rows.cols() - std::ranges::count(missing_counts, rows.rows());
}

// Calls visit(feature, value) for each value that is not NaN.
template <class Visitor>
void for_each_observed_value(MatrixRef rows, const Visitor& visit) {
  for (Index i = 0; i < rows.cols(); ++i) {
    if (i % 256 == 0) check_interrupt();
    for (Index j = 0; j < rows.rows(); ++j) {
      if (!std::isnan(rows(j, i))) visit(j, rows(j, i));
    }
  }
}

// Small data need a larger fraction for a usable estimate, and large data a smaller one.
double compute_hold_out_probability(double observed_count) {
  return std::min(0.3, std::clamp(0.1 * observed_count, 30.0, 4000.0) / observed_count);
}

}  // namespace

TrainingRows::TrainingRows(const GroupedRows& data)
    : scale(data.cols()), values_(compute_leading_dimension(data.cols()), data.rows()) {
  load_groups(data);
  center_domains();
  scale_domains();
  shifts = Matrix::Zero(get_feature_count(), get_domain_count());

  // The full form keeps two matrices per segment, so the number of segments is bounded.
  const Index min_rows =
      get_feature_count() > kMaxFullCovarianceFeatures ? 32 : kImputationSegmentRows;
  const Index max_rows =
      std::max(min_rows, static_cast<Index>(row_counts.sum()) / kTargetSegmentCount);
  for (Index domain = 0; domain < get_domain_count(); ++domain) {
    const Index count = get_row_count(domain);
    const Index segment_rows = ceil_div(count, ceil_div(count, max_rows));
    for (Index first = 0; first < count; first += segment_rows)
      segments.push_back(
          {domain, domain_starts_[domain] + first, std::min(segment_rows, count - first)});
  }
}

void TrainingRows::load_groups(const GroupedRows& data) {
  const std::vector<GroupRows> groups = split_into_groups(data);
  std::vector<Index> starts{0};
  for (const GroupRows& group : groups) starts.push_back(starts.back() + group.rows.count);
  std::vector<Index> counts(groups.size());
  parallel_for(std::ssize(groups), kPassFlops * to_double(values_.size()), [&](Index group) {
    const RowSet rows = groups[group].rows;
    auto block = values_.block(0, starts[group], data.cols(), rows.count);
    for (Index first = 0; first < rows.count; first += kImputationSegmentRows) {
      check_interrupt();
      const RowSet slice = rows.slice(first, kImputationSegmentRows);
      attribute_faults_to_group(group, [&] {
        load_rows(groups[group].table, slice, block.middleCols(first, slice.count));
      });
    }
    counts[group] = sort_rows(block);
  });
  row_counts.resize(std::ssize(counts) - std::ranges::count(counts, 0));
  Index end = 0;
  for (Index group = 0; group < std::ssize(groups); ++group) {
    domain_of_group.push_back(counts[group] > 0 ? get_domain_count() : -1);
    if (counts[group] == 0) continue;
    row_counts[get_domain_count()] = to_double(counts[group]);
    domain_starts_.push_back(end);
    for (Index i = 0; i < counts[group] && end < starts[group]; ++i)
      values_.col(end + i) = values_.col(starts[group] + i);
    end += counts[group];
  }
  // Single rows have no covariance to share, so labels that are all distinct are ignored.
  if (end > 1 && end == get_domain_count()) {
    row_counts = Vector::Constant(1, to_double(end));
    domain_starts_ = {0};
    sort_rows(get_all_rows());
  }
  if (get_domain_count() == 1) std::ranges::fill(domain_of_group, -1);
}

void TrainingRows::center_domains() {
  origins = observed_counts = Matrix::Zero(get_feature_count(), get_domain_count());
  parallel_for(get_domain_count(), kPassFlops * to_double(values_.size()), [&](Index domain) {
    auto origin = origins.col(domain);
    auto counts = observed_counts.col(domain);
    // Summing differences from the first value keeps the mean of a constant feature exact.
    Vector sums = Vector::Zero(get_feature_count());
    for_each_observed_value(get_rows(domain), [&](Index feature, double value) {
      if (counts[feature] == 0) origin[feature] = value;
      counts[feature] += 1;
      sums[feature] += value - origin[feature];
    });
    origin += sums.cwiseQuotient(counts.cwiseMax(1.0));
    get_rows(domain).colwise() -= origin;
  });
  for (Index feature = 0; feature < get_feature_count(); ++feature) {
    if (observed_counts.row(feature).sum() == 0)
      throw InputFault("has a feature with no observed value", {.column = feature});
  }
}

void TrainingRows::scale_domains() {
  const double flops = kPassFlops * to_double(values_.size());
  // Squares are summed relative to the largest deviation, so that they cannot underflow.
  Matrix max_deviations = Matrix::Zero(get_feature_count(), get_domain_count());
  Matrix squares = max_deviations;
  parallel_for(get_domain_count(), flops, [&](Index domain) {
    for_each_observed_value(get_rows(domain), [&](Index feature, double value) {
      max_deviations(feature, domain) = std::max(max_deviations(feature, domain), std::abs(value));
    });
  });
  const Vector units =
      max_deviations.rowwise().maxCoeff().cwiseMax(std::numeric_limits<double>::min());
  parallel_for(get_domain_count(), flops, [&](Index domain) {
    for_each_observed_value(get_rows(domain), [&](Index feature, double value) {
      const double ratio = value / units[feature];
      squares(feature, domain) += ratio * ratio;
    });
  });

  Matrix degrees_of_freedom = (observed_counts.array() - 1).max(0.0);
  for (Index feature = 0; feature < get_feature_count(); ++feature) {
    const double sum = squares.row(feature).sum();
    if (sum > 0) {
      const double variance = sum / degrees_of_freedom.row(feature).sum();
      scale[feature] = units[feature] * std::sqrt(variance);
      squares.row(feature) /= variance;
      continue;
    }
    // A feature that is constant within each domain is scaled by the range of its values.
    const auto is_observed = observed_counts.row(feature).array() > 0;
    const double range = is_observed.select(origins.row(feature).array(), -kInfinity).maxCoeff() -
                         is_observed.select(origins.row(feature).array(), kInfinity).minCoeff();
    scale[feature] = range > 0 ? range : 1;
    degrees_of_freedom.row(feature).setZero();
  }
  domain_scales.resize(get_domain_count());
  parallel_for(get_domain_count(), flops, [&](Index domain) {
    const double variance =
        squares.col(domain).sum() / std::max(1.0, degrees_of_freedom.col(domain).sum());
    domain_scales[domain] = variance > kEpsilon * kEpsilon ? std::sqrt(variance) : 1;
    get_rows(domain).array().colwise() /= Vector(domain_scales[domain] * scale).array();
  });
}

void TrainingRows::find_patterns() {
  parallel_for(std::ssize(segments), kPassFlops * to_double(values_.size()),
               [&](Index i) { segments[i].patterns = MissingPatterns(get_rows(segments[i])); });
}

// Returns a distinct number per domain that, unlike its index, does not depend on the labels.
std::vector<std::uint64_t> TrainingRows::rank_domains() const {
  std::vector<std::tuple<double, double, Index>> keys;
  keys.reserve(get_domain_count());
  for (Index domain = 0; domain < get_domain_count(); ++domain) {
    const auto first_row = values_.col(domain_starts_[domain]).head(get_feature_count()).array();
    keys.emplace_back(row_counts[domain], first_row.isNaN().select(0.0, first_row).sum(), domain);
  }
  std::ranges::sort(keys);
  std::vector<std::uint64_t> ranks(keys.size());
  for (std::uint64_t rank = 0; const auto& key : keys) ranks[std::get<Index>(key)] = rank++;
  return ranks;
}

Index TrainingRows::hold_out_values(std::uint64_t seed) {
  const double probability = compute_hold_out_probability(observed_counts.sum());
  const std::vector<std::uint64_t> ranks = rank_domains();
  for (Index domain = 0; domain < get_domain_count(); ++domain) {
    Random random(seed + ranks[domain]);
    for (Index i = 0; i < get_row_count(domain); ++i) {
      if (i % 256 == 0) check_interrupt();
      const Index row = domain_starts_[domain] + i;
      for (Index feature = 0; feature < get_feature_count(); ++feature) {
        if (random.uniform() >= probability || std::isnan(values_(feature, row)) ||
            observed_counts(feature, domain) == 1)
          continue;
        held_out_.push_back({domain, feature, row, std::exchange(values_(feature, row), kMissing)});
        observed_counts(feature, domain) -= 1;
      }
    }
  }
  // Centres the remaining values, so that the initial imputation does not depend on the held-out
  // ones.
  Matrix steps = Matrix::Zero(get_feature_count(), get_domain_count());
  for (const auto& [domain, feature, row, value] : held_out_)
    steps(feature, domain) -= value / observed_counts(feature, domain);
  shift_rows(steps);
  find_patterns();
  return std::ssize(held_out_);
}

double TrainingRows::compute_validation_error() const {
  double sum = 0;
  for (const auto& [domain, feature, row, value] : held_out_)
    sum += std::abs(values_(feature, row) + shifts(feature, domain) - value);
  return sum / to_double(std::max<std::size_t>(held_out_.size(), 1));
}

void TrainingRows::restore_values() {
  auto next = held_out_.begin();
  for (Segment& segment : segments) {
    check_interrupt();
    auto rows = get_rows(segment);
    Matrix marks = Matrix::Zero(rows.rows(), rows.cols());
    segment.patterns.for_each_value(
        [&](Index feature, Index row) { marks(feature, row) = kMissing; });
    for (; next != held_out_.end() && next->row < segment.start + segment.count; ++next) {
      marks(next->feature, next->row - segment.start) = 0;
      values_(next->feature, next->row) = next->value - shifts(next->feature, next->domain);
      observed_counts(next->feature, next->domain) += 1;
    }
    segment.patterns = MissingPatterns(marks);
  }
  held_out_.clear();
}

double TrainingRows::impute(const Matrix& steps, FunctionRef<void(Index)> complete_segment) {
  const double row_count = row_counts.sum();
  const double missing_count = get_missing_count();
  const double row_flops =
      estimate_imputation_flops(get_feature_count(), missing_count / row_count);
  Vector squared_changes(segments.size());
  parallel_for(std::ssize(segments), row_count * row_flops, [&](Index i) {
    const MissingPatterns& patterns = segments[i].patterns;
    auto rows = get_rows(segments[i]);
    rows.colwise() -= steps.col(segments[i].domain);
    Vector changes(patterns.get_value_count());
    Index index = 0;
    patterns.for_each_value(
        [&](Index feature, Index row) { changes[index++] = rows(feature, row); });
    complete_segment(i);
    index = 0;
    patterns.for_each_value(
        [&](Index feature, Index row) { changes[index++] -= rows(feature, row); });
    squared_changes[i] = changes.squaredNorm();
  });
  shifts += steps;
  return std::sqrt(squared_changes.sum() / std::max(missing_count, 1.0));
}

void TrainingRows::shift_rows(const Matrix& steps) {
  parallel_for(std::ssize(segments), kPassFlops * to_double(values_.size()),
               [&](Index i) { get_rows(segments[i]).colwise() -= steps.col(segments[i].domain); });
  shifts += steps;
}

}  // namespace anchorpca::imputation

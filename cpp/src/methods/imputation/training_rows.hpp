#pragma once

#include <cstdint>
#include <vector>

#include "anchorpca/imputation.hpp"
#include "anchorpca/parallel.hpp"
#include "methods/imputation/missing_values.hpp"

namespace anchorpca::imputation {

// The copy of the rows that EM completes in place. Row x of domain e is stored as
// (x - origins.col(e)) / (scale * domain_scales[e]) - shifts.col(e). Rows without an observed value
// are left out, and so are groups without other rows. Each domain's rows are sorted, so nothing
// depends on the order of the input.
class TrainingRows {
 public:
  // Consecutive rows of one domain, which form one parallel task.
  struct Segment {
    Index domain;
    Index start;
    Index count;
    MissingPatterns patterns{};
  };

  // Missing values are NaN until the first call of `impute`.
  explicit TrainingRows(const GroupedRows& data);

  Index get_feature_count() const { return scale.size(); }
  Index get_domain_count() const { return std::ssize(domain_starts_); }
  Index get_row_count(Index domain) const { return static_cast<Index>(row_counts[domain]); }
  Index get_first_row(Index domain) const { return domain_starts_[domain]; }
  double get_missing_count() const {
    return (row_counts.sum() * to_double(get_feature_count())) - observed_counts.sum();
  }
  auto get_all_rows() {
    return values_.topLeftCorner(get_feature_count(), static_cast<Index>(row_counts.sum()));
  }
  auto get_rows(Index domain) {
    return values_.block(0, domain_starts_[domain], get_feature_count(), get_row_count(domain));
  }
  auto get_rows(const Segment& segment) {
    return values_.block(0, segment.start, get_feature_count(), segment.count);
  }

  // Marks a random sample of the observed values as missing, and returns its size. Each feature
  // keeps one in each domain. It must precede the first call of `impute`.
  Index hold_out_values(std::uint64_t seed);
  // Returns the mean absolute error of the held-out values.
  double compute_validation_error() const;
  // Makes the held-out values observed again.
  void restore_values();

  // Subtracts steps.col(e) from the rows of each domain e, and calls `complete_segment` in parallel
  // with the index of each segment. Returns the RMS change of the missing values.
  double impute(const Matrix& steps, FunctionRef<void(Index)> complete_segment);
  void shift_rows(const Matrix& steps);

  std::vector<Index> domain_of_group;  // -1 if it is left out, or if there is one domain.
  std::vector<Segment> segments;       // In the order of the domains.
  Vector row_counts;
  Matrix observed_counts;  // Per feature and domain, without the held-out values.
  Matrix origins;          // The means of the observed values, and 0 if there are none.
  Vector scale;            // The standard deviations within domains.
  // The RMS of each domain's standardised values. Dividing by it keeps a domain of high variance
  // from dominating the shared covariance.
  Vector domain_scales;
  Matrix shifts;

 private:
  struct HeldOutValue {
    Index domain;
    Index feature;
    Index row;
    double value;
  };

  void load_groups(const GroupedRows& data);
  void center_domains();
  void scale_domains();
  void find_patterns();
  std::vector<std::uint64_t> rank_domains() const;

  Matrix values_;  // Padded to a leading dimension.
  std::vector<Index> domain_starts_;
  std::vector<HeldOutValue> held_out_;
};

}  // namespace anchorpca::imputation

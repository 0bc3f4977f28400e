#include <algorithm>
#include <cmath>

#include "anchorpca/regression.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "methods/checks.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/principal/pcr_model.hpp"

namespace anchorpca {

Vector compute_held_out_errors(const Table& table, RowSet rows, const PcrFit& fit) {
  const Index n_features = fit.linear.mean.size();
  const Index n_responses = fit.gains.cols();
  const Matrix weights = fit.linear.scale.cwiseInverse().asDiagonal() * fit.linear.components;
  Vector mean(table.cols);
  mean << fit.linear.mean, fit.response_mean;
  Vector errors = Vector::Zero(weights.cols() + 1);
  visit_blocks(table, rows, mean, [&](Index /*first*/, MatrixRef block) {
    check_interrupt();
    const Matrix scores = multiply(block.topRows(n_features).transpose(), weights);
    for (Index response = 0; response < n_responses; ++response) {
      Vector residuals = block.row(n_features + response);
      errors[0] += residuals.squaredNorm();
      for (Index j = 0; j < scores.cols(); ++j) {
        residuals -= fit.gains(j, response) * scores.col(j);
        errors[j + 1] += residuals.squaredNorm();
      }
    }
  });
  return errors / multiply_as_double(rows.count, n_responses);
}

std::vector<Moments> accumulate_subsets(const Table& table, Index n_features,
                                        std::span<const RowSet> subsets, Precision precision) {
  try {
    return accumulate({.tables = {table}, .subsets = {subsets.begin(), subsets.end()}},
                      {.response_count = table.cols - n_features, .precision = precision});
  } catch (const InputFault& fault) {
    throw InputFault(fault.what(), {.row = fault.place().row, .column = fault.place().column});
  }
}

namespace {

template <class Item>
std::vector<Item> copy_without(std::span<const Item> items, Index skipped_index) {
  std::vector<Item> remaining(items.begin(), items.end());
  remaining.erase(remaining.begin() + skipped_index);
  return remaining;
}

// Evaluates folds at the component counts of the fit on all rows.
class FoldEvaluator {
 public:
  FoldEvaluator(const Table& table, const Moments& moments, const PcrOptions& options)
      : table_(&table),
        options_(options),
        full_model_(fit_pcr_model(table, moments, options, [&] { return GroupedRows{{table}}; })) {
    // With more components, each fold would read its rows again to detect the same collinearity.
    options_.n_components = full_model_.fit.gains.rows();
  }

  Index get_path_length() const { return options_.n_components + 1; }

  Vector compute_errors(const Moments& training_moments, std::vector<RowSet> training,
                        RowSet held_out) const {
    const GroupedRows rows{.tables = {*table_}, .subsets = std::move(training)};
    const PcrModel model =
        fit_pcr_model(*table_, training_moments, options_, [&] { return GroupedRows(rows); });
    return compute_held_out_errors(*table_, held_out, model.fit)(match_component_counts(
        full_model_, model, training_moments,
        {.local = rows, .distinct_count = count_distinct_rows(rows.subsets)}, options_.center));
  }

 private:
  const Table* table_;
  PcrOptions options_;
  PcrModel full_model_;
};

// Folds are merged in blocks, so that leave-one-out does not merge n moments n times.
Matrix cross_validate_partition(const Table& table, Index n_features, std::span<const RowSet> folds,
                                const PcrOptions& options, double flops) {
  const std::vector<Moments> fold_moments =
      accumulate_subsets(table, n_features, folds, options.precision);
  const Index fold_count = std::ssize(folds);
  const Index block_size =
      fold_count > 16 ? static_cast<Index>(std::sqrt(to_double(fold_count))) : 1;
  const Index block_count = ceil_div(fold_count, block_size);
  const auto get_block = [&](Index i) {
    return std::span(fold_moments)
        .subspan(i * block_size, std::min(block_size, fold_count - (i * block_size)));
  };
  std::vector<Moments> block_moments;
  block_moments.reserve(block_count);
  for (Index i = 0; i < block_count; ++i)
    block_moments.push_back(combine({get_block(i).begin(), get_block(i).end()}));

  const FoldEvaluator evaluator(table, combine(block_moments), options);
  Matrix errors(evaluator.get_path_length(), fold_count);
  parallel_for(block_count, flops, [&](Index i) {
    const Moments other_blocks = combine(copy_without<Moments>(block_moments, i));
    for (Index j = 0; j < std::ssize(get_block(i)); ++j) {
      const Index fold = (i * block_size) + j;
      std::vector<Moments> training_parts = copy_without(get_block(i), j);
      training_parts.push_back(other_blocks);
      errors.col(fold) = evaluator.compute_errors(combine(std::move(training_parts)),
                                                  copy_without(folds, fold), folds[fold]);
    }
  });
  return errors;
}

Matrix compute_fold_errors(const Table& table, Index n_features, std::span<const RowSet> held_out,
                           std::span<const RowSet> training, const PcrOptions& options) {
  const Index fold_count = std::ssize(held_out);
  // Zero makes the loop over folds serial: a large fold is parallel inside and needs much memory.
  const Index padded_size = n_features + 32;
  const double flops =
      std::min(n_features, table.rows) > 1024
          ? 0
          : multiply_as_double(padded_size,
                               (fold_count * padded_size * padded_size) + (table.rows * 16));
  if (training.empty())
    return cross_validate_partition(table, n_features, held_out, options, flops);

  const FoldEvaluator evaluator(table,
                                accumulate(table, {.response_count = table.cols - n_features,
                                                   .precision = options.precision}),
                                options);
  Matrix errors(evaluator.get_path_length(), fold_count);
  parallel_for(fold_count, flops, [&](Index fold) {
    const Moments moments =
        accumulate_subsets(table, n_features, training.subspan(fold, 1), options.precision)[0];
    errors.col(fold) = evaluator.compute_errors(moments, {training[fold]}, held_out[fold]);
  });
  return errors;
}

}  // namespace

Matrix cross_validate_pcr(const Table& table, Index n_features, std::span<const RowSet> held_out,
                          std::span<const RowSet> training, const PcrOptions& options) {
  check_component_count(options.n_components, n_features);
  // The errors depend on every eigenvalue gap of every fold, and one small gap would repeat them
  // all.
  const bool is_single = options.precision == Precision::kSingle;
  return fit_with_double_fallback(
      is_single ? Precision::kSingle : Precision::kDouble, [&](Precision precision) {
        PcrOptions fold_options = options;
        fold_options.precision = precision;
        return compute_fold_errors(table, n_features, held_out, training, fold_options);
      });
}

}  // namespace anchorpca

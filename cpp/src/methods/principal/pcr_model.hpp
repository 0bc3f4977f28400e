#pragma once

#include <vector>

#include "anchorpca/parallel.hpp"
#include "anchorpca/regression.hpp"
#include "methods/principal/standardized_rows.hpp"

namespace anchorpca {

// A fit with the statistics of its training rows that cross-validation compares.
struct PcrModel {
  PcrFit fit;
  Vector column_squares;  // Zero for a constant column.
};

// `moments` summarise the rows of `table` that `get_rows` returns.
PcrModel fit_pcr_model(const Table& table, const Moments& moments, const PcrOptions& options,
                       FunctionRef<GroupedRows()> get_rows);

// The same for rows that other processes hold. `column_epsilons` has one entry per column of X.
PcrModel fit_pcr_model(const Moments& moments, const PcrOptions& options,
                       const Vector& column_epsilons, const RemoteProducts& remote_products);

// Returns the mean squared error on `rows` with 0, 1, ... components of `fit`.
Vector compute_held_out_errors(const Table& table, RowSet rows, const PcrFit& fit);

// Returns the moments of each subset of the rows of [X, y].
std::vector<Moments> accumulate_subsets(const Table& table, Index n_features,
                                        std::span<const RowSet> subsets,
                                        Precision precision = Precision::kDouble);

// The training rows of a fold: either `local` or `remote_products` provides them.
struct TrainingRows {
  GroupedRows local{};
  RemoteProducts remote_products{};
  Index distinct_count = 0;
};

// Bootstrap samples repeat rows.
Index count_distinct_rows(std::span<const RowSet> subsets);

// Returns, for k = 0, 1, ... components of `full`, the number of components of `fold` that
// represent them. That is min(k, rank of the fold), less the directions that the training rows
// lack.
std::vector<Index> match_component_counts(const PcrModel& full, const PcrModel& fold,
                                          const Moments& training_moments,
                                          const TrainingRows& training_rows, bool center);

}  // namespace anchorpca

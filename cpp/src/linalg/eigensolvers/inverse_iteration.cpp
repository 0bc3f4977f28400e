#include <Eigen/Eigenvalues>
#include <algorithm>
#include <stdexcept>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "linalg/eigenpairs.hpp"
#include "linalg/eigensolvers/tridiagonal.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

// One row of an LU factorization with partial pivoting, for kSimdWidth shifts at once.
struct LuRow {
  SimdVector inverse_pivot;
  SimdVector superdiagonal;
  SimdVector second_superdiagonal;
  SimdVector multiplier;
  SimdVector is_swapped;
};

std::vector<LuRow> factor_shifted_lu(const Tridiagonal& matrix, SimdVector shift) {
  const Index size = matrix.size();
  const SimdVector zero = SimdVector::broadcast(0);
  const SimdVector min_pivot = SimdVector::broadcast(kEpsilon * matrix.norm);
  std::vector<LuRow> rows(size);
  SimdVector current_diagonal = SimdVector::broadcast(matrix.diagonal[0]) - shift;
  SimdVector current_superdiagonal = SimdVector::broadcast(matrix.subdiagonal[0]);
  for (Index i = 0; i < size; ++i) {
    const Index next = std::min(i + 1, size - 1);
    const SimdVector subdiagonal = SimdVector::broadcast(matrix.subdiagonal[i]);
    const SimdVector diagonal = SimdVector::broadcast(matrix.diagonal[next]) - shift;
    const SimdVector next_superdiagonal = SimdVector::broadcast(matrix.subdiagonal[next]);
    const SimdVector should_swap = abs(current_diagonal) < abs(subdiagonal);
    const SimdVector pivot = select(should_swap, subdiagonal, current_diagonal);
    LuRow& row = rows[i];
    row.is_swapped = should_swap;
    row.inverse_pivot = SimdVector::broadcast(1) / select(abs(pivot) < min_pivot, min_pivot, pivot);
    row.superdiagonal = select(should_swap, diagonal, current_superdiagonal);
    row.second_superdiagonal = select(should_swap, next_superdiagonal, zero);
    row.multiplier = select(should_swap, current_diagonal, subdiagonal) * row.inverse_pivot;
    current_diagonal =
        select(should_swap, current_superdiagonal, diagonal) - (row.multiplier * row.superdiagonal);
    current_superdiagonal =
        select(should_swap, zero, next_superdiagonal) - (row.multiplier * row.second_superdiagonal);
  }
  return rows;
}

void solve_lu(const std::vector<LuRow>& rows, double* x) {
  const Index size = std::ssize(rows);
  SimdVector current = SimdVector::load(x);
  for (Index i = 0; i + 1 < size; ++i) {
    const SimdVector next = SimdVector::load(x + ((i + 1) * kSimdWidth));
    const SimdVector pivot_entry = select(rows[i].is_swapped, next, current);
    current = select(rows[i].is_swapped, current, next) - (rows[i].multiplier * pivot_entry);
    pivot_entry.store(x + (i * kSimdWidth));
  }
  current.store(x + ((size - 1) * kSimdWidth));
  SimdVector x1 = SimdVector::broadcast(0);
  SimdVector x2 = x1;
  for (Index i = size - 1; i >= 0; --i) {
    const SimdVector partial_sum =
        SimdVector::load(x + (i * kSimdWidth)) - (rows[i].second_superdiagonal * x2);
    x2 = std::exchange(x1, (partial_sum - (rows[i].superdiagonal * x1)) * rows[i].inverse_pivot);
    x1.store(x + (i * kSimdWidth));
  }
}

void run_inverse_iteration(const Tridiagonal& matrix, ConstVectorRef values, int steps,
                           Matrix& vectors) {
  parallel_for(ceil_div(values.size(), kSimdWidth), multiply_as_double(vectors.size(), 150),
               [&](Index block) {
                 const Index first = block * kSimdWidth;
                 const Index count = std::min(kSimdWidth, values.size() - first);
                 std::array<double, kSimdWidth> shifts{};
                 std::copy_n(values.data() + first, count, shifts.begin());
                 const std::vector<LuRow> rows =
                     factor_shifted_lu(matrix, SimdVector::load(shifts.data()));
                 InterleavedColumns columns(vectors.middleCols(first, count));
                 for (int step = 0; step < steps; ++step) solve_lu(rows, columns.data());
               });
}

bool are_eigenvectors(const Tridiagonal& matrix, ConstVectorRef values, const Matrix& vectors) {
  const Index subdiagonal_size = matrix.size() - 1;
  const double tolerance = to_double(matrix.size() + 8) * kEpsilon * matrix.norm;
  const auto subdiagonal = matrix.subdiagonal.head(subdiagonal_size);
  Vector residual(matrix.size());
  for (Index j = 0; j < values.size(); ++j) {
    const auto x = vectors.col(j);
    residual = (matrix.diagonal.array() - values[j]) * x.array();
    residual.head(subdiagonal_size) += subdiagonal.cwiseProduct(x.tail(subdiagonal_size));
    residual.tail(subdiagonal_size) += subdiagonal.cwiseProduct(x.head(subdiagonal_size));
    if (!(residual.norm() <= tolerance)) return false;
  }
  return true;
}

}  // namespace

Matrix compute_tridiagonal_eigenvectors(const Tridiagonal& matrix, ConstVectorRef values) {
  Matrix vectors(matrix.size(), values.size());
  Random(1).fill(vectors);
  for (const int steps : {2, 1, 1, 1}) {
    run_inverse_iteration(matrix, values, steps, vectors);
    orthonormalize(vectors);
    if (are_eigenvectors(matrix, values, vectors)) return vectors;
  }
  // Inverse iteration can fail on a large eigenvalue cluster. Fall back to the slower QR algorithm.
  Eigen::SelfAdjointEigenSolver<Matrix> solver;
  solver.computeFromTridiagonal(matrix.diagonal, matrix.subdiagonal.head(matrix.size() - 1));
  if (solver.info() != Eigen::Success)
    throw std::runtime_error("The eigensolver did not converge.");
  return solver.eigenvectors().rightCols(values.size()).rowwise().reverse();
}

}  // namespace anchorpca

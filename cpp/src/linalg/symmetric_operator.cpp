#include "linalg/symmetric_operator.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

template <class Diagonal>
void apply_underflow_floor(Diagonal&& diagonal, ConstMatrixRef factor) {
  for (Index i = 0; i < diagonal.size(); ++i) {
    if (std::abs(diagonal[i]) < kUnderflowFloor && !factor.row(i).isZero(0))
      diagonal[i] = kUnderflowFloor;
  }
}

// Returns basis' * M for a dense or implicit term M, and basis' * F for a factor F.
Matrix multiply_from_left(ConstMatrixRef basis, const SymmetricOperator::Term& term) {
  if (term.implicit != nullptr) return term.implicit->multiply(basis).transpose();
  return multiply(basis.transpose(), term.matrix.view());
}

void project_out(ConstMatrixRef basis, MatrixRef columns) {
  multiply_add(columns, basis, multiply(basis.transpose(), columns), -1);
}

}  // namespace

void SymmetricOperator::add_dense(double weight, SharedMatrix matrix) {
  if (weight != 0) terms_.push_back({weight, TermKind::kDense, std::move(matrix)});
}

void SymmetricOperator::add_factor(double weight, SharedMatrix factor) {
  if (weight != 0 && factor.cols() > 0)
    terms_.push_back({weight, TermKind::kFactor, std::move(factor)});
}

void SymmetricOperator::add_implicit(double weight, std::shared_ptr<const ImplicitMatrix> matrix) {
  if (weight != 0) terms_.push_back({weight, TermKind::kImplicit, {}, std::move(matrix)});
}

bool SymmetricOperator::has_implicit_term() const {
  return std::ranges::find(terms_, TermKind::kImplicit, &Term::kind) != terms_.end();
}

bool SymmetricOperator::is_sparse() const {
  return std::ranges::all_of(terms_, [](const Term& term) {
    return term.implicit == nullptr || term.implicit->is_sparse;
  });
}

void SymmetricOperator::add(double weight, const SymmetricOperator& other) {
  if (weight == 0) return;
  for (const Term& term : other.terms_) terms_.emplace_back(term).weight *= weight;
}

Index SymmetricOperator::rank_bound() const {
  Index rank = 0;
  for (const Term& term : terms_)
    rank += term.kind == TermKind::kFactor ? term.matrix.cols() : dim_;
  return std::min(rank, dim_);
}

Vector SymmetricOperator::diagonal() const {
  Vector result = Vector::Zero(dim_);
  for (const Term& term : terms_) {
    const auto matrix = term.matrix.view();
    if (term.kind == TermKind::kImplicit) result += term.weight * term.implicit->diagonal;
    if (term.kind == TermKind::kDense) result += term.weight * matrix.diagonal();
    if (term.kind != TermKind::kFactor) continue;
    for (Index j = 0; j < matrix.cols(); ++j) result += term.weight * matrix.col(j).cwiseAbs2();
    if (term.weight > 0) apply_underflow_floor(result, matrix);
  }
  return result;
}

double SymmetricOperator::trace() const {
  if (has_implicit_term()) return diagonal().sum();
  double total = 0;
  for (const Term& term : terms_) {
    const auto matrix = term.matrix.view();
    total += term.weight * (term.kind == TermKind::kFactor ? matrix.colwise().squaredNorm().sum()
                                                           : matrix.trace());
  }
  return total != 0 ? total : diagonal().sum();
}

// Adds the factors whose weights have this sign. They are batched, because each SYRK call makes a
// pass over `sum`.
void SymmetricOperator::add_factors_to(MatrixRef sum, double sign) const {
  const auto count_columns = [&](const Term& term) {
    return term.kind == TermKind::kFactor && sign * term.weight > 0 ? term.matrix.cols() : 0;
  };
  Index remaining_count = 0;
  for (const Term& term : terms_) remaining_count += count_columns(term);
  if (remaining_count == 0 || sum.cols() == 0) return;
  SharedMatrix buffer(dim_, std::min(remaining_count, kFactorBatchColumns));
  Index buffered_count = 0;
  for (const Term& term : terms_) {
    for (Index j = 0; j < count_columns(term); ++j) {
      buffer.mutable_view().col(buffered_count++) =
          std::sqrt(sign * term.weight) * term.matrix.view().col(j);
      if (--remaining_count > 0 && buffered_count < kFactorBatchColumns) continue;
      check_interrupt();
      const auto batch = buffer.view().leftCols(std::exchange(buffered_count, 0));
      syrk_lower(sum, table_of(batch.transpose()), sign);
      if (sign > 0) apply_underflow_floor(sum.diagonal(), batch);
    }
  }
  copy_lower_to_upper(sum);
}

void SymmetricOperator::add_to(MatrixRef sum) const {
  if (has_implicit_term()) {
    for (Index first = 0; first < sum.cols(); first += kFactorBatchColumns) {
      const Index count = std::min(kFactorBatchColumns, sum.cols() - first);
      sum.middleCols(first, count) +=
          multiply(Matrix::Identity(dim_, dim_).middleCols(first, count));
    }
    copy_lower_to_upper(sum);
    return;
  }
  const Index task_width = std::max<Index>(1, 2048 / dim_);
  const double flops = multiply_as_double(sum.size(), terms_.size(), 16);
  parallel_for(ceil_div(sum.cols(), task_width), flops, [&](Index task) {
    const Index first = task * task_width;
    const Index count = std::min(task_width, sum.cols() - first);
    for (const Term& term : terms_) {
      if (term.kind != TermKind::kDense) continue;
      sum.middleCols(first, count) += term.weight * term.matrix.view().middleCols(first, count);
    }
  });
  add_factors_to(sum, 1);
  add_factors_to(sum, -1);
}

SharedMatrix SymmetricOperator::to_dense() const {
  SharedMatrix result(dim_, dim_);
  result.mutable_view().setZero();
  add_to(result.mutable_view());
  return result;
}

SymmetricOperator SymmetricOperator::densify_if_full_rank() const {
  const bool is_dense = terms_.size() == 1 && terms_[0].kind == TermKind::kDense;
  if (is_dense || rank_bound() < dim_ || has_implicit_term()) return *this;
  SymmetricOperator result(dim_);
  result.add_dense(1, to_dense());
  return result;
}

SymmetricOperator SymmetricOperator::deflate(ConstMatrixRef basis) const {
  if (basis.cols() == 0) return *this;
  if (has_implicit_term()) {
    const auto multiply_deflated = [matrix = *this, basis = Matrix(basis)](ConstMatrixRef vectors) {
      Matrix projected = vectors;
      project_out(basis, projected);
      projected = matrix.multiply(projected);
      project_out(basis, projected);
      return projected;
    };
    SymmetricOperator result(dim_);
    result.add_implicit(1, std::make_shared<ImplicitMatrix>(
                               ImplicitMatrix{multiply_deflated, diagonal(), {}, is_sparse()}));
    return result;
  }
  SymmetricOperator result = densify_if_full_rank();
  for (Term& term : result.terms_) {
    Matrix copy = term.matrix.view();
    project_out(basis, copy);
    if (term.kind == TermKind::kDense) {
      copy.transposeInPlace();
      project_out(basis, copy);
    }
    term.matrix = SharedMatrix(std::move(copy));
  }
  return result;
}

// Each of a fixed number of tasks sums its own terms, and the partial sums are added in order.
Matrix SymmetricOperator::sum_over_terms(Index rows, Index cols,
                                         FunctionRef<void(Index, Matrix&)> add_term) const {
  const Index term_count = std::ssize(terms_);
  // An implicit term is parallel inside.
  const Index task_count = term_count < 4 || has_implicit_term() || rows * cols > (1 << 18)
                               ? 1
                               : std::min<Index>(term_count, 16);
  double value_count = 0;
  for (const Term& term : terms_) value_count += to_double(term.matrix.view().size());
  std::vector<Matrix> sums(task_count);
  parallel_for(task_count, value_count * to_double(rows + 16), [&](Index task) {
    sums[task].setZero(rows, cols);
    const Index end = (task + 1) * term_count / task_count;
    for (Index i = task * term_count / task_count; i < end; ++i) add_term(i, sums[task]);
  });
  for (Index task = 1; task < task_count; ++task) sums[0] += sums[task];
  return std::move(sums[0]);
}

// The product is computed transposed, because GEMM reads its right operand in place.
Matrix SymmetricOperator::multiply(ConstMatrixRef vectors) const {
  if (terms_.size() == 1 && has_implicit_term())
    return terms_[0].weight * terms_[0].implicit->multiply(vectors);
  const auto add_term = [&](Index i, Matrix& sum) {
    const Term& term = terms_[i];
    const auto matrix = term.matrix.view();
    if (term.kind == TermKind::kImplicit) {
      sum += term.weight * term.implicit->multiply(vectors).transpose();
    } else if (term.kind == TermKind::kFactor) {
      multiply_add(sum, anchorpca::multiply(vectors.transpose(), matrix), matrix.transpose(),
                   term.weight);
    } else {
      multiply_add(sum, vectors.transpose(), matrix, term.weight);
    }
  };
  return sum_over_terms(vectors.cols(), dim_, add_term).transpose();
}

Matrix SymmetricOperator::compute_rayleigh_quotient(ConstMatrixRef basis) const {
  Matrix result = sum_over_terms(basis.cols(), basis.cols(), [&](Index i, Matrix& sum) {
    const Term& term = terms_[i];
    const Matrix left = multiply_from_left(basis, term);
    const bool is_factor = term.kind == TermKind::kFactor;
    multiply_add(sum, left, is_factor ? Operand(left.transpose()) : Operand(basis), term.weight);
  });
  copy_lower_to_upper(result);
  return result;
}

Vector SymmetricOperator::compute_quadratic_forms(ConstMatrixRef basis) const {
  const auto add_term = [&](Index i, Matrix& sum) {
    const Term& term = terms_[i];
    const Matrix left = multiply_from_left(basis, term);
    for (Index j = 0; j < left.cols(); ++j) {
      if (term.kind == TermKind::kFactor) {
        sum.col(0) += term.weight * left.col(j).cwiseAbs2();
      } else {
        sum.col(0) += term.weight * left.col(j).cwiseProduct(basis.row(j).transpose());
      }
    }
  };
  return sum_over_terms(basis.cols(), 1, add_term).cwiseMax(0);
}

}  // namespace anchorpca

#pragma once

// Block sizes, and the thresholds at which one algorithm replaces another. None depends on the
// thread count, so results do not either.

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// Matrix products. The register block sizes follow the instruction set; see gemm_kernel.hpp.
inline constexpr Index kPackedPanelValues = 32768;  // A packed block of A fits the L2 cache.
inline constexpr Index kGemmKC = 256;
inline constexpr Index kGemmNC = 4096;
inline constexpr Index kL1PanelBytes = 24576;
inline constexpr Index kMaxPrefetchLines = 8192;  // These fit the L2 cache beside the panel.

// SYRK and the scatter.
inline constexpr Index kMaxL1SyrkColumns = 48;
inline constexpr Index kMaxNarrowSyrkColumns = 256;
inline constexpr Index kNarrowSyrkKC = 128;
inline constexpr Index kMinSyrkBlockSize = 64;
inline constexpr Index kSyrkPackingCost = 16;  // Multiply-adds in the time to pack one value.
inline constexpr Index kSymmetrizeBlockSize = 64;
inline constexpr double kMinSyrkPrefetchValues = 3e4;  // Smaller inputs are already in cache.
inline constexpr Index kMinSingleScatterColumns = 32;

// Row segments.
inline constexpr Index kMinSegmentFlops = 4'000'000;
inline constexpr Index kMinSegmentRowsPerColumn = 24;
inline constexpr Index kMaxSegmentRows = 16384;
inline constexpr Index kTargetSegmentCount = 64;
inline constexpr Index kMaxBatchValues = Index{1} << 21;

// Projection.
inline constexpr Index kProjectionBlockBytes = 32768;
inline constexpr Index kMinProjectionBlockRows = 48;
inline constexpr Index kMaxCachedWeightCount = 65536;
inline constexpr double kMinProjectionPrefetchValues = 2e5;

// Eigensolver dispatch.
inline constexpr Index kMinLanczosSize = 400;
inline constexpr Index kMinLanczosFactorRank = 1000;
inline constexpr Index kMinLanczosSizePerEigenpair = 16;
inline constexpr Index kLanczosBlockSize = 8;
// A smaller block needs fewer products in more passes, which suits the sparse kernels.
inline constexpr Index kSparseLanczosBlockSize = 4;
inline constexpr Index kPanelProjectionTaskRows = 1024;

// The largest implicit matrix that is made dense if Lanczos cannot resolve its ties.
inline constexpr Index kMaxDenseFallbackSize = 4096;
// In a larger one, a tie is resolved up to this many eigenpairs after the requested ones.
inline constexpr Index kMaxImplicitTieLength = 32;

// Sparse kernels, in stored entries unless the name says otherwise.
inline constexpr Index kSparsePackEntries = 2048;
inline constexpr Index kSparseBlockEntries = 131072;
inline constexpr Index kSparseSampleRows = 128;
inline constexpr Index kSparseScatterTaskColumns = 8;
inline constexpr Index kMaxSparsePassVectors = 16;
inline constexpr Index kMaxShortColumnEntries = 16;
inline constexpr Index kMinTranspositionDepth = 32;  // Per column of a transposed block of rows.
inline constexpr Index kMaxBlockConversions = 3;
inline constexpr Index kSparseStatisticsTaskColumns = 32;

// Implicit scatter matrices. A task reads at least kMinTaskDepth values per column of its result.
inline constexpr Index kMinTaskDepth = 48;
inline constexpr Index kMaxReductionTasks = 64;
inline constexpr Index kMinDenseImplicitFeatures = 3000;
inline constexpr double kMaxSparseFactorEntries = 2e7;
inline constexpr double kMaxDenseImplicitValues = 1e11;
inline constexpr Index kInitialFractionCount = 64;

// The cost model that selects a route, in cycles of one core.
inline constexpr double kMultiplyAddCycles =
    1 / to_double(Index{Eigen::internal::packet_traits<double>::size});
inline constexpr double kPackCycles = 3;          // Per expanded value.
inline constexpr double kStoredValueCycles = 12;  // Per entry of a scatter matrix or factor.
inline constexpr double kSparseEntryCycles = 50;
inline constexpr double kSparsePairCycles = 2.5;
inline constexpr double kSparseProductCycles = 1.8;     // Per stored entry and vector.
inline constexpr double kDenseProductMultiplyAdds = 5;  // Per value and vector, with packing.
// The orthogonalisation with kSparseLanczosBlockSize, relative to that with kLanczosBlockSize.
inline constexpr double kSparseLanczosBasisRatio = 0.4;

// Imputation. Rows of one segment that have the same missing columns share a factorisation.
inline constexpr Index kImputationSegmentRows = 512;
inline constexpr Index kImputationSegmentValues = Index{1} << 18;

// Symmetric operators.
inline constexpr Index kFactorBatchColumns = 256;

}  // namespace anchorpca

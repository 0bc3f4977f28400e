"""Speed and memory benchmarks. Run each command from the root of the repository.

python -m bench.ratios     every case, beside its baselines
python -m bench.scaling    the modelled speed-up on many threads
python -m bench.sweep      every public call, on many shapes and containers
python -m bench.memory     peak memory on large inputs
python -m bench.kernel     the scatter kernel against the machine's limits
python -m bench.imports    import time against the dependencies'
python -m bench.additive_errors    ACA's held-out errors against their limits
asv run                    the cases of bench.ratios, commit by commit
"""

import os

# These variables select a slower OpenBLAS kernel, which would inflate the ratios. They must be
# removed before NumPy loads.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)

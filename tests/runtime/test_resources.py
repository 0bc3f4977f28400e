"""CPU feature detection. The tests of memory limits and CPU quotas are in cpp/tests."""

import platform
import sys
from pathlib import Path

import pytest

from anchorpca_native import _cpu

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")

# (register index, bit) of each feature of the x86-64 psABI levels, by its name in /proc/cpuinfo.
V3_FEATURES = {
    **{"pni": (0, 0), "ssse3": (0, 9), "fma": (0, 12), "cx16": (0, 13), "sse4_1": (0, 19)},
    **{"sse4_2": (0, 20), "movbe": (0, 22), "popcnt": (0, 23), "xsave": (0, 26), "avx": (0, 28)},
    **{"f16c": (0, 29), "bmi1": (1, 3), "avx2": (1, 5), "bmi2": (1, 8)},
    **{"lahf_lm": (2, 0), "abm": (2, 5)},
}
V4_FEATURES = {
    **{"avx512f": (1, 16), "avx512dq": (1, 17), "avx512cd": (1, 28)},
    **{"avx512bw": (1, 30), "avx512vl": (1, 31)},
}
V3_OS_SUPPORT = {"osxsave": (0, 27), "xmm_state": (3, 1), "ymm_state": (3, 2)}
V4_OS_SUPPORT = {"opmask_state": (3, 5), "zmm_upper_state": (3, 6), "zmm16_state": (3, 7)}


def test_each_missing_cpu_feature_lowers_the_instruction_set():
    v3, v4 = V3_FEATURES | V3_OS_SUPPORT, V4_FEATURES | V4_OS_SUPPORT

    def compute_level_without(missing):
        registers = [0] * 4
        for name, (index, bit) in (v3 | v4).items():
            registers[index] |= (name != missing) << bit
        return _cpu.compute_level(*registers)

    expected = dict.fromkeys(v3, 0) | dict.fromkeys(v4, 1) | {None: 2}
    assert {name: compute_level_without(name) for name in expected} == expected


@linux_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="requires x86-64")
def test_detected_instruction_set_agrees_with_proc_cpuinfo():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    has_v3, has_v4 = flags >= V3_FEATURES.keys(), flags >= V4_FEATURES.keys()
    assert _cpu.highest_level == has_v3 + (has_v3 and has_v4)

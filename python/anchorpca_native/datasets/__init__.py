"""Simulated data with a known ground truth, and a real data set with sensor drift."""

from ._domains import DomainSample, make_domains, make_motivating_example
from ._gas import GasSensorDrift, fetch_gas_sensor_drift
from ._manifolds import ManifoldSample, make_surface, make_translated_circles

__all__ = [
    "DomainSample",
    "GasSensorDrift",
    "ManifoldSample",
    "fetch_gas_sensor_drift",
    "make_domains",
    "make_motivating_example",
    "make_surface",
    "make_translated_circles",
]

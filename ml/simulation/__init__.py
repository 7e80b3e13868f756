"""A seeded, simulated radio network for the demo, the tests and the benchmarks.

`traffic` says what healthy cells report, `effects` what each of the `faults` does to that, and `network` joins
them and keeps the record that detectors are judged against:

    network = simulate(Grid(900, "Europe/Oslo"), range(20_700, 20_721), sites=10, seed=0)
    network = network.with_some_faults(range(20_718, 20_721), seed=0)
"""

from ml.simulation.faults import FAULT_KINDS, Fault
from ml.simulation.network import Network, simulate
from ml.simulation.traffic import COUNTERS

__all__ = ["COUNTERS", "FAULT_KINDS", "Fault", "Network", "simulate"]

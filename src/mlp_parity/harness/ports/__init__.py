"""A user's code: loading it, running it, reading what it returns, and watching it train."""

from mlp_parity.harness.ports.guards import PortError
from mlp_parity.harness.ports.loading import load_port
from mlp_parity.harness.ports.reading import linear_layers, port_outputs, port_predictions
from mlp_parity.harness.ports.running import Port, reference_defaults

__all__ = [
    "Port",
    "PortError",
    "linear_layers",
    "load_port",
    "port_outputs",
    "port_predictions",
    "reference_defaults",
]

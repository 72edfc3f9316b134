"""Put a function behind sayso, a human approval gate for AI agents.

`tool` gates a function that a model calls, and `wrap` one that your own code calls.
"""

from ._call import Call, Cancelled, Denied, Error, Expired, Failed, NoResult, Pending, Rejected, Unavailable, Unknown
from ._gate import Gate
from ._options import Options, call_id, options
from ._wrap import tool, wrap

__all__ = [
    "Call",
    "Cancelled",
    "Denied",
    "Error",
    "Expired",
    "Failed",
    "Gate",
    "NoResult",
    "Options",
    "Pending",
    "Rejected",
    "Unavailable",
    "Unknown",
    "call_id",
    "options",
    "tool",
    "wrap",
]

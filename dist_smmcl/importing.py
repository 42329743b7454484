"""Libraries that load slowly are imported on first use, which can be in several tasks at once."""

import threading

IMPORTING = threading.RLock()
"""Held around such an import. Two threads that import parts of one package for the first time can deadlock."""

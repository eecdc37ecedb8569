"""The driver's side of each role: when to call it, and what to make of its answer."""

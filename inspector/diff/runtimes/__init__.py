"""The search for a fault that lies in another runtime, and not in the graph that it runs."""

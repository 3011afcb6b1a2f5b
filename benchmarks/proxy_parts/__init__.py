"""The servers and the traffic of benchmarks/proxy.py."""

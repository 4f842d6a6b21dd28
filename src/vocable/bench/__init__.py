"""The workload and the measurements behind each published figure."""

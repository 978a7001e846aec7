"""What watches a variant from outside: the clock, CUPTI's trace and NVML."""

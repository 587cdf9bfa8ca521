"""fkslt beside its peers, on the same work and one thread: ``python -m benchmarks``."""

import os

# These are read when NumPy and JAX are imported, so they come before everything else.
for _library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
os.environ["FKSLT_PROGRESS"] = "0"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_multi_thread_eigen=false "
    # Compiles each loop of NUTS as one kernel, which makes NumPyro much faster.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=10000000",
)
if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each core it may use
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

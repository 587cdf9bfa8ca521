"""Both simulations give the same numbers on any executor, from a notebook kernel."""

import json

import pytest
from jupyter_client.manager import run_kernel

# Classes made in a cell live in the kernel's __main__, which no worker can import.
CELL = """
import json, multiprocessing, os
from concurrent.futures import ProcessPoolExecutor
import numpy as np
from distributed import Client
from scipy import stats
from fkslt import fisher, singular

left, right = stats.Normal(mu=-1, sigma=2), stats.Normal(mu=3, sigma=1.5)
truth = fisher.Truth(
    stats.Mixture([left, right], weights=[0.8, 0.2]),
    stats.Mixture([left, right], weights=[0.3, 0.7]),
)
KERNEL, in_workers_only = os.getpid(), False

def check_process():
    assert not (in_workers_only and os.getpid() == KERNEL), "the executor was ignored"

class Mixture(fisher.FixedMixture):
    def fit_batch(self, x, weights):
        check_process()
        return super().fit_batch(x, weights)

class Location:
    bounds = [(-4, 4)]
    def log_likelihood(self, data, w):
        return right.logpdf(data - w)
    def log_prior(self, w):
        return stats.uniform.logpdf(w[..., 0], -4, 8)
    def sample_prior(self, size, rng):
        return rng.uniform(-4, 4, (size, 1))
    def sample_truth(self, n, rng):
        check_process()
        return right.sample(n, rng=rng)
    def log_truth(self, data):
        return right.logpdf(data)
    def truth_nodes(self):
        return np.array([1.5, 4.5]), np.array([0.5, 0.5])

class Broken(Location):
    def sample_truth(self, n, rng):
        raise ZeroDivisionError("a slip in the notebook")

def simulate(executor):
    global in_workers_only
    in_workers_only = executor is not None
    options = {"rng": 0, "executor": executor}
    model = Mixture([left, right])
    risk = fisher.simulate_risk(model, truth, n=1000, r=1, replications=300, **options)
    errors = singular.simulate_errors(Location(), n=20, replications=210, **options)
    sampled = singular.simulate_errors(
        Location(), n=20, replications=9, method="tempering", **options
    )
    arrays = {
        "risk": risk.scaled_risks,
        "quadrature": errors.samples["generalization"],
        "tempering": sampled.samples["generalization"],
    }
    found = {name: array.tolist() for name, array in arrays.items()}
    try:
        singular.simulate_errors(Broken(), n=20, replications=2, **options)
    except ZeroDivisionError as error:
        found["failure"] = str(error)
    return found

def on_processes(workers):
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return simulate(pool)

def on_dask():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client:
        return simulate(client.get_executor())
"""


@pytest.fixture(scope="module")
def evaluate():
    with run_kernel() as client:

        def execute(code):
            messages = []
            reply = client.execute_interactive(
                code, allow_stdin=False, output_hook=messages.append, timeout=300
            )["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
            contents = [message["content"] for message in messages]
            return "".join(c["text"] for c in contents if c.get("name") == "stdout")

        execute(CELL)
        yield lambda call: json.loads(execute(f"print(json.dumps({call}))"))


@pytest.fixture(scope="module")
def serial(evaluate):
    return evaluate("simulate(None)")


def test_every_replication_is_there_and_is_its_own(serial):
    counts = [len(set(serial[name])) for name in ("risk", "quadrature", "tempering")]
    assert counts == [300, 210, 9]  # three batches each, the last of them short
    assert serial["failure"] == "a slip in the notebook"


@pytest.mark.parametrize("call", ["on_processes(1)", "on_processes(2)", "on_dask()"])
def test_any_executor_gives_the_serial_numbers_and_errors(evaluate, serial, call):
    assert evaluate(call) == serial

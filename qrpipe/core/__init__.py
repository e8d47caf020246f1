"""Models, training sets, samplers and observables, as pure functions on JAX and NumPy."""

import jax

# At n = 10¹⁵ a log likelihood of order one is what remains of terms of order 10⁷.
jax.config.update("jax_enable_x64", True)
# Each kernel's result is needed at once, so handing the call to another thread only adds waiting.
jax.config.update("jax_cpu_enable_async_dispatch", False)

"""The `unrender` command."""

import gc

# A run makes few reference cycles, and looking for them during the imports takes a sixth of a short run.
gc.set_threshold(100_000)

"""A run's rows, as objects, files and tables.

The result file is strict JSON, with times in seconds. Later versions may add fields, and read every
earlier format. A field of the wrong type or range is refused, and a median that does not match its
samples gets a warning. The file has these keys:

- `format`: 1.
- `interrupted`: whether the run was stopped before its end.
- `environment`: the start time, the host, the plugin's commit and whether its tree was dirty, the
  commit that it ran `against`, library versions, devices and drivers, the variants that were
  `named` and `required`, the `request` and the `files` that a resume must repeat, the
  `plugin_folder`, and the times at which it was `resumed`. A cluster adds its `hosts`, and the
  workers that were `refused`. `bench tune` adds `tuning`, a list of `tuning.Search`. A run with a
  `baseline` has that variant's name.
- `results`: a list of rows.

Every row has these fields:

- `plugin`, `workload`, `params`, `seed`: what was asked for.
- `input_digest`: the SHA-256 of the prepared arrays and the problem's parameters.
- `inputs_device`: for a plugin with `arrays`, the device on which the inputs were made and kept.
  Its digest is of their fingerprints.
- `items`, `unit`: the amount of work.
- `prepare_seconds`, `summary`: the time to prepare the input, and the plugin's line about the
  answer.
- `variant`, `provider`: the variant, and the extension that added it, if one did.
- `options`, `options_given`: the values of all its options, and the names of those set with `-p`.
- `precision`: the lower precision that the variant declares, or null.
- `host`, `device`, `device_name`, `device_kind`, `device_id`, `device_class`: where it ran. The
  kind is `cpu` or `gpu`, the id is the same through CUDA and OpenCL, and only a cluster has
  classes.
- `threads`, `cache`, `metric`: the CPU threads, `warm` or `cold`, and the time that speed-ups use.
- `status`, `failure`, `reason`, `warnings`: the verdict, the kind of failure, and both in words.
- `finished`: false if the row has fewer processes than planned, or its worker was killed or lost.
  `progress` then has what a resume needs.
- `second_opinion`: what the hook of that name said of the first answer, or null.
- `largest_error`: the largest absolute error of a floating-point answer. A wrong row has its
  largest finite error, for integers too.
- `error_map`: where a wrong row's errors lie, if one of hetbench's verifiers found them in an array
  of 64 elements or more. It has the fields of `hetbench.ErrorMap`.

A verified row also has:

- `inputs`, `unchecked`, `sanitizers`: the number of inputs on which it was verified, what the gate
  had to leave out and why, and the tools that found nothing.
- `says_nothing`: whether, on every input that was tried, the answer to another one passed too.
- `tolerance_share`: the largest share of its tolerance that any element used.

A verified and timed row also has:

- `seconds`: `init`, `compile`, and the medians of `upload`, `kernel`, `download` and `total`. An
  unknown phase is null.
- `kernels`: the median seconds of each kernel, by name.
- `samples`: the raw times of each known phase, as one list for each process.
- `interval`, `kernel_interval`: the 95% intervals of the median `total` and `kernel`. They are null
  for one process with fewer than six samples.
- `clock`: where `kernel` came from. It is `held events` on a GPU, `CUPTI` for library work that
  events cannot time, `events` for OpenCL on a CPU, and `wall` on `cpu` and Apple's OpenCL. In a
  file of the first release it is null: those GPU events were not held, and read 5 to 20 µs too high
  for each launch.
- `throttled_samples`: how many samples were left out because the GPU was throttled.
- `peak_device_bytes`, `joules_an_item`: the peak device memory and the energy per item, or null.
- `work_amounts`, `ceiling_rates`, `l2_bytes`: the declared work and the measured ceilings by name,
  with `memory` stored as `copy`; and the size of the GPU's L2 cache.
- `ceiling`, `work`, `ceiling_rate`: the same for the one ceiling that the row comes nearest.
"""

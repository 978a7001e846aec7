"""For a plugin with `arrays`, each worker makes the inputs itself, and has the reference answer.

No array is saved or sent. The worker seeds the library's generators, calls `prepare`, and moves
each input between guard bands. The reference answers in the same process, without TF32, before any
code of the variant has run. Its `setup` is called again for each answer.

The gate keeps fingerprints of 128 bits, and no copies. They show a changed input, an overwritten
answer of the reference, and an answer that has been verified already, in this process or in the
row's first. An answer is poisoned after each call. Then the inputs are read, the smallest last, so
that a warm cache holds them and not what the gate compared. A short call also follows directly on
an untimed one, which is verified too.

A large problem is freed while another input is tried, and made again afterwards. So the device must
hold the inputs and two answers, and a second copy of each input that is written. If the answers
differ by more than their last bits, finding the tolerance takes about six more float32 answers.
Its smallest value is saved, and spares most later processes that work.

An input's digest is that of its values. PyTorch draws other numbers from one seed on a CPU than on
a GPU, and on GPUs of different sizes, so such rows do not pair in `bench diff`. On a cluster, the
digest is that of the client's own device, and a file that `prepare` reads must be on every host.
"""
